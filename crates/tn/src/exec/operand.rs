//! A network's operand: owned or borrowed data, and its marks.

use tn_backend::{DType, Layout, Map, OwnedView, Upload, View, ViewMut, with_element};

use crate::{Device, Result, Tensor, TensorView};

#[derive(Clone, Debug)]
enum Data<'a> {
    Shared(Tensor),
    Borrowed(TensorView<'a>),
    /// Host memory of another library, and the default device.
    Foreign(OwnedView, Device),
}

/// An operand of a [`Network`](crate::Network). It is made from a tensor, whose storage it shares,
/// or from a view, which it borrows; neither is copied.
#[derive(Clone, Debug)]
#[must_use]
pub struct Operand<'a> {
    data: Data<'a>,
    pub(crate) conjugated: bool,
    pub(crate) constant: bool,
    pub(crate) requires_gradient: bool,
}

impl<'a> Operand<'a> {
    fn new(data: Data<'a>) -> Self {
        Self { data, conjugated: false, constant: false, requires_gradient: false }
    }

    /// Has the network use its complex conjugate.
    pub fn conjugated(self) -> Self {
        Self { conjugated: true, ..self }
    }

    /// Promises that its elements stay as they are between runs, so that work on constants alone is kept.
    pub fn constant(self) -> Self {
        Self { constant: true, ..self }
    }

    /// Asks for its gradient in [`Network::gradients`](crate::Network::gradients).
    pub fn requiring_gradient(self) -> Self {
        Self { requires_gradient: true, ..self }
    }

    /// Whether it is [`conjugated`](Self::conjugated).
    pub fn is_conjugated(&self) -> bool {
        self.conjugated
    }

    /// Whether its gradient is [asked for](Self::requiring_gradient).
    pub fn requires_gradient(&self) -> bool {
        self.requires_gradient
    }

    /// Its data, not conjugated.
    pub fn view(&self) -> TensorView<'_> {
        match &self.data {
            Data::Shared(tensor) => tensor.view(),
            Data::Borrowed(view) => view.view(),
            Data::Foreign(foreign, device) => TensorView::from_raw(foreign.view(), device),
        }
    }

    pub(crate) fn layout(&self) -> &Layout {
        match &self.data {
            Data::Shared(tensor) => tensor.layout(),
            Data::Borrowed(view) => view.layout(),
            Data::Foreign(foreign, _) => foreign.layout(),
        }
    }

    pub(crate) fn dtype(&self) -> DType {
        match &self.data {
            Data::Shared(tensor) => tensor.dtype(),
            Data::Borrowed(view) => view.dtype(),
            Data::Foreign(foreign, _) => foreign.dtype(),
        }
    }

    pub(crate) fn device(&self) -> &Device {
        match &self.data {
            Data::Shared(tensor) => tensor.device(),
            Data::Borrowed(view) => view.device(),
            Data::Foreign(_, device) => device,
        }
    }

    pub(crate) fn shape(&self) -> &[usize] {
        self.layout().shape()
    }

    pub(crate) fn raw(&self) -> View<'_> {
        match &self.data {
            Data::Shared(tensor) => tensor.view().into_raw(),
            Data::Borrowed(view) => view.raw().reborrow(),
            Data::Foreign(foreign, _) => foreign.view(),
        }
    }

    /// The tensor whose storage it shares, unless it borrows its data.
    pub(crate) fn tensor(&self) -> Option<&Tensor> {
        if let Data::Shared(tensor) = &self.data { Some(tensor) } else { None }
    }

    /// Copies the data into a packed view of any type in `device`'s memory.
    pub(crate) fn copy_to(&self, device: &Device, dst: ViewMut<'_>) -> Result<()> {
        if device.shares_memory(self.device()) {
            return device.run_map(Map::assign(dst, self.raw())?);
        }
        if device.is_host() || !self.device().is_host() {
            return Self::from(self.view().to_device(&Device::default())?).copy_to(device, dst);
        }
        // It is packed and cast on the host, so that the device holds no copy beyond its limit.
        let (dtype, view) = (dst.dtype(), self.view());
        let ready =
            (view.dtype() != dtype || !view.layout().is_packed()).then(|| view.cast(dtype)).transpose()?;
        let view = ready.as_ref().map_or(view, Tensor::view);
        let bytes = with_element!(dtype, T => bytemuck::cast_slice(view.as_slice::<T>()?));
        Ok(device.backend().write(Upload::new(dst, bytes)?)?)
    }

    /// Whether it has every mark that `other` has.
    pub(crate) fn has_marks_of(&self, other: &Operand<'_>) -> bool {
        self.conjugated >= other.conjugated
            && self.constant >= other.constant
            && self.requires_gradient >= other.requires_gradient
    }

    pub(crate) fn take_data(&mut self, other: Self) {
        self.data = other.data;
    }
}

impl From<Tensor> for Operand<'_> {
    fn from(tensor: Tensor) -> Self {
        Self::new(Data::Shared(tensor))
    }
}

impl From<&Tensor> for Operand<'_> {
    fn from(tensor: &Tensor) -> Self {
        tensor.clone().into()
    }
}

impl<'a> From<TensorView<'a>> for Operand<'a> {
    fn from(view: TensorView<'a>) -> Self {
        Self::new(Data::Borrowed(view))
    }
}

impl<'a> From<&TensorView<'a>> for Operand<'a> {
    fn from(view: &TensorView<'a>) -> Self {
        view.clone().into()
    }
}

/// Host memory of another library, which the operand keeps alive.
impl From<OwnedView> for Operand<'_> {
    fn from(foreign: OwnedView) -> Self {
        Self::new(Data::Foreign(foreign, Device::default()))
    }
}
