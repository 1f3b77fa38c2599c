//! What each kind of picture puts in its cells.

use std::collections::HashMap;

use cosize_layout::expr::Value;
use cosize_layout::{Access, ComposedLayout, Layout, Result, Swizzle, SwizzledLayout};

use super::holders::{Holders, holders};
use crate::Failure;

/// The most cells in a picture.
const MAX_CELLS: i64 = 1 << 16;

pub struct Grid {
    pub title: String,
    pub caption: Vec<String>,
    pub columns: usize,
    /// Row by row.
    pub cells: Vec<Cell>,
    /// What the numbers of the rows and of the columns start with.
    pub prefixes: [&'static str; 2],
    /// The rows and the columns in a block, where a nested mode has them.
    pub block: [Option<usize>; 2],
}

pub struct Cell {
    /// One or two lines of text.
    pub lines: Vec<String>,
    /// A place on the colour scale, from 0 to 1.
    pub tone: Option<f64>,
    /// Whether the cell is one of those that the caption complains about.
    pub marked: bool,
}

impl Cell {
    /// Red, green and blue: a light colour, so that dark text stays readable.
    pub fn colour(&self) -> [u8; 3] {
        let Some(tone) = self.tone else { return [244; 3] };
        let hue = 0.62 - 0.8 * tone;
        [0.0, 1.0, 2.0]
            .map(|third| (216.0 + 38.0 * (std::f64::consts::TAU * (hue - third / 3.0)).cos()) as u8)
    }
}

/// A tone for one of many things, far from the tones of its neighbours.
fn scattered(number: i64) -> Option<f64> {
    Some((number as f64 * 0.381_966).fract())
}

fn empty() -> Failure {
    Failure::Message("the layout is empty, so there is nothing to draw".into())
}

fn check_cells(rows: i64, columns: i64) -> Result<(), Failure> {
    match rows.saturating_mul(columns) {
        0 => Err(empty()),
        1..=MAX_CELLS => Ok(()),
        _ => Err(Failure::Message(format!(
            "{rows} x {columns} cells is past the limit of {MAX_CELLS}; draw a part, such as compose(LAYOUT, <16,16>)"
        ))),
    }
}

/// One cell for each index, with mode 0 down and the other modes across. A layout of one mode runs across.
fn by_index(value: &Value, domain: &Layout, cell: impl Fn(i64) -> Result<Cell>) -> Result<Grid, Failure> {
    let down = if domain.rank() > 1 { domain.mode(0)? } else { Layout::from_leaves([])? };
    let (rows, columns) = (down.size(), domain.size().checked_div(down.size()).unwrap_or(0));
    check_cells(rows, columns)?;
    let across = Layout::from_modes(domain.modes().skip(usize::from(domain.rank() > 1)))?;
    let first_leaf = |mode: &Layout| {
        let extent = mode.leaves().iter().map(|leaf| leaf.extent).find(|&extent| extent > 1);
        extent.filter(|&extent| extent < mode.size()).map(|extent| extent as usize)
    };
    Ok(Grid {
        title: value.to_string(),
        caption: Vec::new(),
        columns: columns as usize,
        cells: (0..rows * columns)
            .map(|place| cell(place / columns + rows * (place % columns)))
            .collect::<Result<_>>()?,
        prefixes: ["", ""],
        block: [first_leaf(&down), first_leaf(&across)],
    })
}

/// Mode 0 is the thread.
fn thread_count(layout: &Layout) -> i64 {
    layout.modes().next().map_or(1, |mode| mode.size())
}

/// The offset of each coordinate. Offsets that several coordinates share are marked.
pub fn offsets(value: &Value) -> Result<Grid, Failure> {
    if let Value::Coords(coords) = value {
        let cell = |index| {
            Ok(Cell {
                tone: scattered(coords.at(index)?[0].rem_euclid(1 << 20)),
                lines: vec![coords.position(index)?.to_string()],
                marked: false,
            })
        };
        let caption = vec!["the position of each coordinate, coloured by axis 0".into()];
        return Ok(Grid { caption, ..by_index(value, &coords.axes()[0].layout, cell)? });
    }
    let whole = ComposedLayout::try_from(value.clone())?;
    let domain = &whole.inner().layout;
    let mut uses: HashMap<i64, usize> = HashMap::new();
    for index in 0..domain.size().min(MAX_CELLS) {
        *uses.entry(whole.at(index)?).or_default() += 1;
    }
    let lowest = uses.keys().copied().min().unwrap_or(0) as f64;
    let range = (uses.keys().copied().max().unwrap_or(0) as f64 - lowest).max(1.0);
    let mut grid = by_index(value, domain, |index| {
        let offset = whole.at(index)?;
        let tone = Some((offset as f64 - lowest) / range);
        Ok(Cell { lines: vec![offset.to_string()], tone, marked: uses.get(&offset) != Some(&1) })
    })?;
    let verdict = whole.to_swizzled().map_or(String::new(), |whole| format!(", {}", whole.one_to_one()));
    grid.caption.push(format!("size {}, cosize {}{verdict}", domain.size(), whole.cosize()?));
    Ok(grid)
}

/// Which thread and value hold each element of a tile. Elements with no holder, or several, are marked.
pub fn owners(value: &Value, [rows, columns]: [i64; 2]) -> Result<Grid, Failure> {
    let whole = ComposedLayout::try_from(value.clone())?;
    let (size, threads) = (whole.inner().layout.size(), thread_count(&whole.inner().layout));
    let values = size.checked_div(threads).unwrap_or(0);
    check_cells(rows, columns)?;
    if size == 0 {
        return Err(empty());
    }

    let holders = holders(&whole, rows * columns)?;
    let counts = || holders.iter().map(|holders| holders.map_or(0, |holders| holders.count));
    let faults = [
        (counts().filter(|&count| count == 0).count() as i64, "elements that no thread holds"),
        (counts().filter(|&count| count > 1).count() as i64, "elements held more than once"),
        (size - counts().sum::<i64>(), "values outside the tile"),
    ];
    let mut caption = vec![format!("{threads} threads x {values} values on a tile of {rows} x {columns}")];
    caption.extend(
        faults.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{what}: {count}")),
    );
    if caption.len() == 1 {
        caption[0] += ", each element held once";
    }
    let cell = |place: i64| match holders[(place / columns + rows * (place % columns)) as usize] {
        Some(Holders { count, first }) => Cell {
            lines: vec![format!("T{}", first % threads), format!("V{}", first / threads)],
            tone: scattered(first % threads),
            marked: count > 1,
        },
        None => Cell { lines: vec!["-".into()], tone: None, marked: true },
    };
    let cells = (0..rows * columns).map(cell).collect();
    Ok(Grid {
        title: value.to_string(),
        caption,
        columns: columns as usize,
        cells,
        prefixes: ["", ""],
        block: [None; 2],
    })
}

/// The bank of each thread's values. The accesses of the worst conflict are marked.
pub fn banks(value: &Value, access: Access) -> Result<Grid, Failure> {
    let whole = SwizzledLayout::try_from(value.clone())?;
    let threads = thread_count(&whole.layout);
    let worst = access.bank_conflicts(&whole)?;
    let mut grid = by_index(value, &whole.layout, |index| {
        let bank = access.bank(whole.at(index)?)?;
        let in_access = (worst.value..worst.value + access.vector).contains(&(index / threads));
        let marked = in_access && worst.threads.contains(&(index % threads));
        Ok(Cell { lines: vec![bank.to_string()], tone: Some(bank as f64 / access.banks as f64), marked })
    })?;
    grid.prefixes = if whole.layout.rank() > 1 { ["T", "V"] } else { ["V", "T"] };

    let Access { element_bytes, vector, lanes, .. } = access;
    grid.caption.push(format!(
        "the bank of each value: {element_bytes}-byte elements, {vector} in each access, {lanes} lanes"
    ));
    if worst.ways == 1 {
        grid.caption.push("no bank conflicts".into());
    } else {
        let (ways, bank, count) = (worst.ways, worst.bank, worst.threads.len());
        grid.caption.push(format!(
            "{ways}-way conflict: {count} threads meet in bank {bank} at value {}",
            worst.value
        ));
        let plain = SwizzledLayout { swizzle: Swizzle::IDENTITY, ..whole.clone() };
        let swizzle = access.find_swizzle([&plain])?;
        grid.caption.push(match access.bank_conflicts(SwizzledLayout { swizzle, ..plain })?.ways {
            1 => format!("{swizzle} removes all conflicts"),
            fewer if fewer < ways => format!("{swizzle} makes it {fewer}-way"),
            _ => "no swizzle does better; try padding a stride".into(),
        });
    }
    let sectors = access.transactions(&whole)?;
    grid.caption.push(format!(
        "in global memory: {} sectors of 32 bytes, where {} could do",
        sectors.total, sectors.ideal
    ));
    Ok(grid)
}
