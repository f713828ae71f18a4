//! Options that are set by name. Bindings to other languages use this, and so need no list of the options.

use std::time::Duration;

use crate::{Error, OptimizerOptions, Path, PathFinderOptions, PlanCache, Result, SlicerOptions, Slicing};

/// A value for [`OptimizerOptions::set`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum OptionValue {
    /// A count. For a switch, 0 is off and any other is on.
    Integer(i128),
    /// A real number, or a time in seconds.
    Real(f64),
    /// A word such as `flops`, or the folder of a cache.
    Text(String),
}

impl OptimizerOptions {
    /// Sets the field of this name. That of a nested struct follows a dot.
    ///
    /// ```
    /// use tn_plan::{OptimizerOptions, OptionValue, SlicerOptions};
    ///
    /// let mut options = OptimizerOptions::new();
    /// options.set("slicing.min_slices", OptionValue::Integer(8))?;
    /// assert_eq!(options, OptimizerOptions::new().slicing(SlicerOptions::new().min_slices(8)));
    /// # Ok::<(), tn_plan::Error>(())
    /// ```
    pub fn set(&mut self, name: &str, value: OptionValue) -> Result<()> {
        self.set_within("option", name, value)
    }
}

/// The type of an option that takes one value.
pub(crate) trait FromValue: Sized {
    /// `name` is the option's, for errors.
    fn from_value(name: &'static str, value: OptionValue) -> Result<Self>;
}

/// The type of any field of an options struct.
pub(crate) trait Field {
    /// Sets this field, which is called `name`, or the field within it that `inner` names.
    fn set_within(&mut self, name: &'static str, inner: &str, value: OptionValue) -> Result<()>;
}

impl<T: FromValue> Field for T {
    fn set_within(&mut self, name: &'static str, inner: &str, value: OptionValue) -> Result<()> {
        if !inner.is_empty() {
            return Err(Error::option(name, format!("it has no field '{inner}'")));
        }
        *self = T::from_value(name, value)?;
        Ok(())
    }
}

/// A setting of the partitioner takes the place of a ready path.
impl Field for Path {
    fn set_within(&mut self, name: &'static str, inner: &str, value: OptionValue) -> Result<()> {
        let mut finder =
            if let Self::Search(finder) = self { finder.clone() } else { PathFinderOptions::new() };
        finder.set_within(name, inner, value)?;
        *self = finder.into();
        Ok(())
    }
}

/// A setting of the slicer takes the place of ready slices.
impl Field for Slicing {
    fn set_within(&mut self, name: &'static str, inner: &str, value: OptionValue) -> Result<()> {
        let mut slicer = if let Self::Search(slicer) = self { slicer.clone() } else { SlicerOptions::new() };
        slicer.set_within(name, inner, value)?;
        *self = slicer.into();
        Ok(())
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(name: &'static str, value: OptionValue) -> Result<Self> {
        T::from_value(name, value).map(Some)
    }
}

fn integer<T: TryFrom<i128>>(name: &'static str, value: OptionValue) -> Result<T> {
    let OptionValue::Integer(integer) = value else {
        return Err(Error::OptionType { name, expected: "an integer" });
    };
    integer.try_into().map_err(|_| Error::option(name, "it is negative or too large"))
}

impl FromValue for usize {
    fn from_value(name: &'static str, value: OptionValue) -> Result<Self> {
        integer(name, value)
    }
}

impl FromValue for u64 {
    fn from_value(name: &'static str, value: OptionValue) -> Result<Self> {
        integer(name, value)
    }
}

impl FromValue for bool {
    fn from_value(name: &'static str, value: OptionValue) -> Result<Self> {
        integer(name, value).map(|integer: i128| integer != 0)
    }
}

impl FromValue for f64 {
    fn from_value(name: &'static str, value: OptionValue) -> Result<Self> {
        match value {
            OptionValue::Integer(integer) => Ok(integer as f64),
            OptionValue::Real(real) => Ok(real),
            OptionValue::Text(_) => Err(Error::OptionType { name, expected: "a number" }),
        }
    }
}

impl FromValue for Duration {
    fn from_value(name: &'static str, value: OptionValue) -> Result<Self> {
        Self::try_from_secs_f64(f64::from_value(name, value)?)
            .map_err(|error| Error::option(name, error.to_string()))
    }
}

impl FromValue for String {
    fn from_value(name: &'static str, value: OptionValue) -> Result<Self> {
        match value {
            OptionValue::Text(text) => Ok(text),
            _ => Err(Error::OptionType { name, expected: "a string" }),
        }
    }
}

impl FromValue for PlanCache {
    fn from_value(name: &'static str, value: OptionValue) -> Result<Self> {
        Self::in_folder(String::from_value(name, value)?)
    }
}
