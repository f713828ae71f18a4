//! Answers as CSV that is safe to open in a spreadsheet.

use std::fmt::Write as _;
use std::io::{self, Write};

use super::names::needs_apostrophe;

/// Writes rows of names and numbers, with commas between the cells.
///
/// A model's file may come from anyone, so a name that a spreadsheet would run as a formula gets an apostrophe
/// before it. [`Model::read_rows`](crate::Model::read_rows) takes that off again.
///
/// ```
/// let mut text = Vec::new();
/// let mut table = tn_formats::CsvWriter::new(&mut text);
/// table.name("=1+2")?;
/// table.number(0.25)?;
/// table.end_row()?;
/// table.finish()?;
/// assert_eq!(text, b"'=1+2,0.25\n");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct CsvWriter<W: Write> {
    writer: csv::Writer<W>,
    /// The text of a number. It is kept, so that a cell needs no allocation.
    cell: String,
}

impl<W: Write> CsvWriter<W> {
    /// A writer with no cells yet.
    pub fn new(out: W) -> Self {
        Self { writer: csv::WriterBuilder::new().flexible(true).from_writer(out), cell: String::new() }
    }

    /// Adds a cell of text.
    pub fn name(&mut self, name: &str) -> io::Result<()> {
        let written = match needs_apostrophe(name) {
            true => self.writer.write_field(format!("'{name}")),
            false => self.writer.write_field(name),
        };
        written.map_err(io_error)
    }

    /// Adds a number, in the fewest digits that tell it from every other.
    pub fn number(&mut self, number: f64) -> io::Result<()> {
        self.cell.clear();
        write!(self.cell, "{number:?}").map_err(io::Error::other)?;
        self.writer.write_field(self.cell.strip_suffix(".0").unwrap_or(&self.cell)).map_err(io_error)
    }

    /// Ends the row.
    pub fn end_row(&mut self) -> io::Result<()> {
        self.writer.write_record(None::<&str>).map_err(io_error)
    }

    /// Writes out what is still buffered.
    pub fn finish(mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Keeps the kind of the error, by which a caller tells a closed pipe from a full disk.
fn io_error(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => io::Error::other(error),
    }
}
