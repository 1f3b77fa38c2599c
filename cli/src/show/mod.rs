//! `cosize show`: a layout becomes a grid of cells, which is drawn as text or as SVG.

mod grid;
mod holders;
mod svg;
mod terminal;

use std::io::Write;
use std::path::PathBuf;

use cosize_layout::{Access, IntTuple};

use crate::Failure;

#[derive(clap::Args)]
pub struct Options {
    /// A layout. Mode 0 runs down and the other modes across
    #[arg(allow_hyphen_values = true)]
    expression: String,
    /// Read it as (thread, value) -> column-major index in a tile of this shape, and draw who holds what
    #[arg(long, value_name = "ROWSxCOLUMNS", value_parser = tile_shape, conflicts_with = "banks")]
    tile: Option<[i64; 2]>,
    /// Read it as (thread, value) -> offset in shared memory, and draw the banks and the worst conflict
    #[arg(long)]
    banks: bool,
    /// The size of an element
    #[arg(long, value_name = "BYTES", default_value_t = 4, requires = "banks")]
    element_bytes: i64,
    /// How many values a thread accesses at once
    #[arg(long, value_name = "VALUES", default_value_t = 1, requires = "banks")]
    vector: i64,
    /// The threads in a subgroup
    #[arg(long, value_name = "THREADS", default_value_t = 32, requires = "banks")]
    lanes: i64,
    /// Write the picture to this file, and print only its caption
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

fn tile_shape(text: &str) -> Result<[i64; 2], &'static str> {
    let shape = format!("({})", text.replace(['x', 'X', '×'], ",")).parse::<IntTuple>();
    match shape.as_ref().map(IntTuple::values).as_deref() {
        Ok(&[&rows, &columns]) if rows > 0 && columns > 0 => Ok([rows, columns]),
        _ => Err("a tile is two positive numbers, such as 8x16"),
    }
}

pub fn show(options: &Options, out: &mut impl Write) -> Result<(), Failure> {
    let value = crate::eval::evaluate(&options.expression)?;
    let access = Access::new(options.element_bytes).with_vector(options.vector).with_lanes(options.lanes);
    let grid = match options.tile {
        Some(tile) => grid::owners(&value, tile)?,
        None if options.banks => grid::banks(&value, access)?,
        None => grid::offsets(&value)?,
    };
    match &options.svg {
        Some(path) => {
            std::fs::write(path, svg::draw(&grid))
                .map_err(|error| Failure::Message(format!("cannot write {}: {error}", path.display())))?;
            writeln!(out, "{}\n{}", grid.title, grid.caption.join("\n"))?;
        }
        None => terminal::draw(&grid, out)?,
    }
    Ok(())
}
