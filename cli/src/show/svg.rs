//! A grid as a picture. Lengths are in pixels.

use super::grid::Grid;

const MARGIN: usize = 12;
/// The advance of a 12-pixel monospace character, rounded up.
const CHARACTER: usize = 8;
const LINE: usize = 18;
/// The distance between the lines in one cell.
const CELL_LINE: usize = 13;

fn text(x: usize, y: usize, attributes: &str, content: &str) -> String {
    let content = content.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("<text x=\"{x}\" y=\"{y}\"{attributes}>{content}</text>\n")
}

pub fn draw(grid: &Grid) -> String {
    let ([row_prefix, column_prefix], columns) = (grid.prefixes, grid.columns);
    let rows = grid.cells.len() / columns;
    let longest = grid.cells.iter().flat_map(|cell| &cell.lines).map(String::len).max().unwrap_or(0);
    let cell_width = longest.max(format!("{column_prefix}{}", columns - 1).len()).max(2) * CHARACTER + 10;
    let cell_height = grid.cells.iter().map(|cell| cell.lines.len()).max().unwrap_or(1) * CELL_LINE + 11;
    let (left, top) =
        (MARGIN + format!("{row_prefix}{}", rows - 1).len() * CHARACTER + 6, MARGIN + 2 * LINE + 6);
    let (right, bottom) = (left + columns * cell_width, top + rows * cell_height);
    let longest_line = grid.caption.iter().chain([&grid.title]).map(String::len).max().unwrap_or(0);
    let width = right.max(MARGIN + longest_line * CHARACTER) + MARGIN;
    let height = bottom + 6 + grid.caption.len() * LINE + MARGIN;
    let corner = |place: usize| (left + place % columns * cell_width, top + place / columns * cell_height);

    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\" \
         font-family=\"DejaVu Sans Mono, Menlo, Consolas, monospace\" font-size=\"12\" fill=\"#1a1a1a\">\n\
         <rect width=\"{width}\" height=\"{height}\" fill=\"#fff\"/>\n"
    );
    svg += &text(MARGIN, MARGIN + 12, " font-size=\"13\" font-weight=\"bold\"", &grid.title);
    for (line, caption) in grid.caption.iter().enumerate() {
        svg += &text(MARGIN, bottom + 4 + (line + 1) * LINE, "", caption);
    }

    svg += "<g text-anchor=\"middle\">\n";
    for column in 0..columns {
        svg += &text(
            corner(column).0 + cell_width / 2,
            top - 6,
            " fill=\"#666\"",
            &format!("{column_prefix}{column}"),
        );
    }
    for row in 0..rows {
        let y = corner(row * columns).1 + cell_height / 2 + 4;
        svg += &text(left - 6, y, " fill=\"#666\" text-anchor=\"end\"", &format!("{row_prefix}{row}"));
    }
    for (place, cell) in grid.cells.iter().enumerate() {
        let ((x, y), [red, green, blue]) = (corner(place), cell.colour());
        svg += &format!(
            "<rect x=\"{x}\" y=\"{y}\" width=\"{cell_width}\" height=\"{cell_height}\" \
             fill=\"#{red:02x}{green:02x}{blue:02x}\" stroke=\"#fff\"/>"
        );
        let first_baseline = y + (cell_height - (cell.lines.len() - 1) * CELL_LINE) / 2 + 4;
        for (line, content) in cell.lines.iter().enumerate() {
            svg += &text(x + cell_width / 2, first_baseline + line * CELL_LINE, "", content);
        }
    }

    let mut outline = format!("M{left} {top}H{right}V{bottom}H{left}Z");
    for row in (0..rows).step_by(grid.block[0].unwrap_or(rows)).skip(1) {
        outline += &format!("M{left} {}H{right}", corner(row * columns).1);
    }
    for column in (0..columns).step_by(grid.block[1].unwrap_or(columns)).skip(1) {
        outline += &format!("M{} {top}V{bottom}", corner(column).0);
    }
    svg += &format!("</g>\n<g fill=\"none\">\n<path d=\"{outline}\" stroke=\"#444\"/>\n");
    for (place, _) in grid.cells.iter().enumerate().filter(|(_, cell)| cell.marked) {
        let ((x, y), width, height) = (corner(place), cell_width - 4, cell_height - 4);
        svg += &format!(
            "<rect x=\"{}\" y=\"{}\" width=\"{width}\" height=\"{height}\" stroke=\"#c00\" stroke-width=\"2\"/>\n",
            x + 2,
            y + 2
        );
    }
    svg + "</g>\n</svg>\n"
}
