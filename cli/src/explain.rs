//! `cosize explain`: every call, innermost first, with the reasons for its result.

use std::fmt::Display;
use std::io::Write;

use cosize_layout::expr::{Expr, Step, Value};
use cosize_layout::{ComposedLayout, IntTuple, Layout, LayoutError, Result, Slice, SwizzledLayout, Tiler};

use crate::Failure;

/// How many offsets a list shows.
const OFFSETS_SHOWN: i64 = 16;

pub fn explain(text: &str, out: &mut impl Write) -> Result<(), Failure> {
    let mut notes = Notes::default();
    let result = Expr::parse(text).and_then(|expr| expr.trace(|step| notes.step(step)));
    if let Ok(value) = &result {
        notes.summary(value);
    }
    out.write_all(notes.text.as_bytes())?;
    result.map(drop).map_err(|error| Failure::Expression(text.into(), error))
}

#[derive(Default)]
struct Notes {
    text: String,
    indent: usize,
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The first values of a function on `0..size`.
fn first_values(size: i64, at: impl Fn(i64) -> Result<i64>) -> String {
    let values =
        (0..size.min(OFFSETS_SHOWN)).map(|index| at(index).map_or("?".into(), |value| value.to_string()));
    list(values.chain((size > OFFSETS_SHOWN).then(|| "...".into())))
}

impl Notes {
    fn line(&mut self, line: impl Display) {
        self.text += &format!("{:indent$}{line}\n", "", indent = 2 * self.indent);
    }

    /// A heading, and indented notes that end early at an error. The evaluation itself reports that error.
    fn section(&mut self, heading: impl Display, body: impl FnOnce(&mut Self) -> Result<()>) {
        self.line(heading);
        self.indent += 1;
        body(self).ok();
        self.indent -= 1;
    }

    fn step(&mut self, Step { function, operands, result, .. }: Step<'_>) {
        self.section(format_args!("{}({})", function.name(), list(operands)), |notes| {
            notes.reasons(function.name(), operands).ok();
            notes.line(result.map_or("refused".into(), |value| format!("= {value}")));
            Ok(())
        });
        self.line("");
    }

    fn reasons(&mut self, name: &str, operands: &[Value]) -> Result<()> {
        let layout = SwizzledLayout::try_from(operands[0].clone())?.layout;
        let by_tiler: fn(&mut Self, &Layout, &Layout) -> Result<()> = match name {
            "complement" => return self.complement(&layout),
            "coalesce" if operands.len() == 1 => return self.coalesce(&layout),
            "eval" if operands.len() == 2 => return self.eval(&layout, &operands[1]),
            "partition" => return self.partition(&layout, &operands[1].clone().try_into()?, operands.get(3)),
            "blocked_product" | "raked_product" => {
                return self.product(&layout, &operands[1].clone().try_into()?);
            }
            "local_tile" if let Some(step) = operands.get(3) => {
                let tiler = Tiler::try_from(operands[1].clone())?.project(Slice::try_from(step.clone())?)?;
                self.line(format_args!("the projection leaves the tiler {tiler}"));
                return self.each_mode(&layout, &tiler, Self::divide);
            }
            "compose" | "composition" => Self::compose,
            _ if name.ends_with("_divide") || name == "local_tile" => Self::divide,
            _ if name.ends_with("_product") => Self::product,
            _ => return Ok(()),
        };
        self.each_mode(&layout, &operands[1].clone().try_into()?, by_tiler)
    }

    fn each_mode(
        &mut self,
        layout: &Layout,
        tiler: &Tiler,
        explain: fn(&mut Self, &Layout, &Layout) -> Result<()>,
    ) -> Result<()> {
        match tiler {
            Tiler::Keep => self.line("stays as it is"),
            Tiler::Layout(tile) => explain(self, layout, tile)?,
            Tiler::ByMode(tilers) => {
                for (position, (mode, tiler)) in layout.modes().zip(tilers.iter()).enumerate() {
                    self.section(format_args!("mode {position}: {mode} with {tiler}"), |notes| {
                        notes.each_mode(&mode, tiler, explain)
                    });
                }
            }
        }
        Ok(())
    }

    fn compose(&mut self, outer: &Layout, inner: &Layout) -> Result<()> {
        if outer.coalesce() != *outer {
            self.line(format_args!("{outer} coalesces to {}", outer.coalesce()));
            if let [_, .., last] = outer.leaves()
                && last.extent == 1
            {
                self.line(format_args!("its last leaf {last} stays, since the last leaf is unbounded"));
            }
        }
        let (steps, result) = (outer.fold_steps(inner), outer.compose(inner));
        for (position, &leaf) in inner.leaves().iter().enumerate().filter(|(_, leaf)| leaf.extent > 1) {
            self.section(format_args!("leaf {leaf}"), |notes| {
                let steps: Vec<_> = steps.iter().filter(|step| step.leaf == position).collect();
                steps.iter().for_each(|step| notes.line(step));
                let alone = outer.compose(&Layout::from_leaves([leaf])?)?;
                match steps.last() {
                    Some(step) if !step.is_admitted() => {
                        notes.line("the three-way predicate stops, but cuts at the carries fit")
                    }
                    Some(step) if step.taken == step.rest.extent => {}
                    _ => notes.line("what is left lies in the last mode, which is unbounded"),
                }
                notes.line(format_args!("gives {alone}"));
                Ok(())
            });
        }
        match result {
            Ok(_) if outer.composes_without_carry(inner) => {
                self.line("no-carry rule: the leaves never add up to a carry")
            }
            Ok(_) => self.line("no-carry rule: there are carries, and they cancel at every point"),
            Err(LayoutError::Composition(_)) => {}
            Err(error) => return Err(error),
        }
        self.line(format_args!("indices: {}", first_values(inner.size(), |index| inner.at(index))));
        self.line(format_args!(
            "offsets: {}",
            first_values(inner.size(), |index| outer.at(inner.at(index)?))
        ));
        Ok(())
    }

    fn nested_compose(&mut self, outer: &Layout, inner: &Layout) {
        self.section(format_args!("compose({outer}, {inner})"), |notes| {
            notes.compose(outer, inner)?;
            notes.line(format_args!("= {}", outer.compose(inner)?));
            Ok(())
        });
    }

    fn divide(&mut self, layout: &Layout, tile: &Layout) -> Result<()> {
        let rest = tile.complement(layout.size())?;
        self.line(format_args!("the tiles start at complement({tile}, {}) = {rest}", layout.size()));
        let tiles = Layout::from_modes([tile.clone(), rest])?;
        if let Err(error) = layout.logical_divide(tile)
            && let LayoutError::DropsElements { index } = error.root_cause()
        {
            self.line(format_args!(
                "their indices are {}",
                first_values(tiles.size(), |index| tiles.at(index))
            ));
            self.line(format_args!("none of them is {index}"));
            return Ok(());
        }
        if tiles.filter().cosize() > layout.size() {
            self.line(format_args!(
                "they overhang: they reach index {}, and the size is {}",
                tiles.cosize() - 1,
                layout.size()
            ));
        }
        self.nested_compose(layout, &tiles);
        Ok(())
    }

    fn partition(&mut self, layout: &Layout, thread_value: &Layout, tiler: Option<&Value>) -> Result<()> {
        let Some(tiler) = tiler else {
            self.line("no tile is named, so the layout must be one tile");
            return self.compose(layout, thread_value);
        };
        let tiles = layout.zipped_divide(Tiler::try_from(tiler.clone())?)?;
        self.line(format_args!("the tile and its repeats are zipped_divide({layout}, {tiler}) = {tiles}"));
        self.nested_compose(&tiles.mode(0)?, thread_value);
        Ok(())
    }

    fn product(&mut self, block: &Layout, pattern: &Layout) -> Result<()> {
        let bound = block.size().saturating_mul(pattern.cosize());
        let places = block.complement(bound)?;
        self.line(format_args!("copies can start at complement({block}, {bound}) = {places}"));
        match block.logical_product(pattern).and_then(|product| product.mode(1)) {
            Ok(copies) if Ok(&copies) != places.compose(pattern).as_ref() => {
                self.line(format_args!(
                    "holes make that too short to keep copies apart; extended, it gives {copies}"
                ));
            }
            _ => self.nested_compose(&places, pattern),
        }
        Ok(())
    }

    fn complement(&mut self, layout: &Layout) -> Result<()> {
        let mut leaves = layout.filter().leaves().to_vec();
        leaves.sort_by_key(|leaf| leaf.stride.abs());
        self.line(format_args!("the leaves that move, by stride: {}", list(&leaves)));
        for count in 1..=leaves.len() {
            let gaps = Layout::from_leaves(leaves[..count].iter().copied())?.complement(1)?;
            self.line(format_args!("up to {}, the gaps are {gaps}", leaves[count - 1]));
        }
        self.line("a last leaf repeats all that, if the bound is not yet reached");
        Ok(())
    }

    fn coalesce(&mut self, layout: &Layout) -> Result<()> {
        let mut so_far = Layout::from_leaves([])?;
        for &leaf in layout.leaves() {
            let next = so_far.concat(&Layout::from_leaves([leaf])?)?.coalesce();
            let what = match leaf.extent {
                0 => "leaves no coordinates",
                1 => "has one coordinate, and goes",
                _ if so_far.size() > 1 && next.rank() == so_far.rank() => "continues the leaf before it",
                _ => "starts a leaf",
            };
            self.line(format_args!("{leaf} {what}: {next}"));
            so_far = next;
        }
        Ok(())
    }

    fn eval(&mut self, layout: &Layout, coord: &Value) -> Result<()> {
        let coord = layout.coord_of(layout.index_of(IntTuple::try_from(coord.clone())?)?)?;
        let terms = coord
            .values()
            .into_iter()
            .zip(layout.leaves())
            .map(|(digit, leaf)| format!("{digit}*{}", leaf.stride));
        self.line(format_args!("the coordinate is {coord}: {}", terms.collect::<Vec<_>>().join(" + ")));
        Ok(())
    }

    fn summary(&mut self, value: &Value) {
        self.section(value, |notes| {
            if matches!(value, Value::Tuple(_)) {
                return Ok(());
            }
            let whole = ComposedLayout::try_from(value.clone())?;
            let layout = &whole.inner().layout;
            notes.line(format_args!(
                "size {}, cosize {}, rank {}, depth {}",
                layout.size(),
                whole.cosize()?,
                layout.rank(),
                layout.depth()
            ));
            notes.line(format_args!("offsets: {}", first_values(layout.size(), |index| whole.at(index))));
            let Some(whole) = whole.to_swizzled() else { return Ok(()) };
            notes.line(format_args!(
                "{}{}",
                whole.one_to_one(),
                if whole.is_contiguous()? { ", with no gaps" } else { "" }
            ));
            Ok(())
        });
    }
}
