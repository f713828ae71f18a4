//! Cutting a packed view on the host into views that different steps or threads can hold.

use tn_backend::{Element, Layout, View, ViewMut, with_element};

use crate::Result;

/// The packed layout of a piece, and the elements from its start to that of the next.
pub(super) type Piece<'a> = (&'a Layout, usize);

/// A piece with no padding after it.
pub(super) fn tight(layout: &Layout) -> Piece<'_> {
    (layout, layout.len())
}

/// Hands `take` a view of each piece, from the start of `whole`.
pub(super) fn carve<'a>(
    whole: &View<'a>,
    pieces: impl Iterator<Item = Piece<'a>>,
    take: impl FnMut(View<'a>),
) -> Result<()> {
    with_element!(whole.dtype(), T => carve_slice(whole.as_slice::<T>()?, pieces, take))
}

/// The same for writing. Any padding is cleared, since frameworks compare tapes and scan them for NaN.
pub(super) fn carve_mut<'a>(
    whole: ViewMut<'a>,
    pieces: impl Iterator<Item = Piece<'a>>,
    take: impl FnMut(ViewMut<'a>),
) -> Result<()> {
    with_element!(whole.dtype(), T => carve_slice_mut(whole.into_slice::<T>()?, pieces, take))
}

fn carve_slice<'a, T: Element>(
    mut rest: &'a [T],
    pieces: impl Iterator<Item = Piece<'a>>,
    mut take: impl FnMut(View<'a>),
) -> Result<()> {
    for (layout, room) in pieces {
        take(View::from_slice(rest, layout)?);
        rest = &rest[room..];
    }
    Ok(())
}

fn carve_slice_mut<'a, T: Element>(
    mut rest: &'a mut [T],
    pieces: impl Iterator<Item = Piece<'a>>,
    mut take: impl FnMut(ViewMut<'a>),
) -> Result<()> {
    for (layout, room) in pieces {
        let (own, later) = rest.split_at_mut(room);
        own[layout.len()..].fill(T::zeroed());
        take(ViewMut::from_slice(own, layout)?);
        rest = later;
    }
    Ok(())
}
