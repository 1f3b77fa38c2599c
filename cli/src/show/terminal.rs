//! A grid as text. Colours are dropped when the output is no terminal, so `*` marks cells as well.

use std::io::{self, Write};

use anstyle::{RgbColor, Style};

use super::grid::Grid;

pub fn draw(grid: &Grid, out: &mut impl Write) -> io::Result<()> {
    let [row_prefix, column_prefix] = grid.prefixes;
    let texts: Vec<String> = grid.cells.iter().map(|cell| cell.lines.concat()).collect();
    let headers: Vec<String> = (0..grid.columns).map(|column| format!("{column_prefix}{column}")).collect();
    let width = texts.iter().chain(&headers).map(String::len).max().unwrap_or(0);
    let margin = format!("{row_prefix}{}", grid.cells.len() / grid.columns - 1).len();
    let starts_block = |axis: usize, place: usize| {
        place == 0 || grid.block[axis].is_some_and(|size| place.is_multiple_of(size))
    };
    let across = |border: &str, cell: &dyn Fn(usize) -> String| -> String {
        let cells = (0..grid.columns)
            .map(|column| format!("{}{}", if starts_block(1, column) { border } else { "" }, cell(column)));
        cells.collect::<String>() + border
    };
    let rule = format!("{:margin$} {}", "", across("+", &|_| "-".repeat(width + 2)));

    writeln!(out, "{}", grid.title)?;
    writeln!(
        out,
        "{:margin$} {}",
        "",
        across(" ", &|column| format!(" {:>width$} ", headers[column])).trim_end()
    )?;
    for (row, (cells, texts)) in grid.cells.chunks(grid.columns).zip(texts.chunks(grid.columns)).enumerate() {
        if starts_block(0, row) {
            writeln!(out, "{rule}")?;
        }
        let line = across("|", &|column| {
            let (cell, [red, green, blue]) = (&cells[column], cells[column].colour());
            let ink = RgbColor(if cell.marked { 190 } else { 0 }, 0, 0);
            let style =
                Style::new().fg_color(Some(ink.into())).bg_color(Some(RgbColor(red, green, blue).into()));
            format!("{style} {:>width$}{}{style:#}", texts[column], if cell.marked { '*' } else { ' ' })
        });
        writeln!(out, "{:>margin$} {line}", format!("{row_prefix}{row}"))?;
    }
    writeln!(out, "{rule}\n{}", grid.caption.join("\n"))
}
