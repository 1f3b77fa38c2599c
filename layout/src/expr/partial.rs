//! What can be refused while some numbers are still unknown.
//!
//! The call is tried on a sample, in which each unknown extent is 1 and each unknown stride 0. A leaf like that
//! stands still, so the sample of a right operand is a part of the real one. An error of the sample is kept only
//! if it rests on nothing that was made up.

use alloc::vec::Vec;

use super::{Function, Kind, Staged, Value};
use crate::tiler::Operation;
use crate::{Layout, LayoutError, Leaf, Nested, Result, Tiler, Witness};

/// A layout whose nesting is known.
struct Partial {
    /// Unknown extents are 1 here, and unknown strides 0.
    sample: Layout,
    /// For each leaf, whether its extent and its stride are known.
    known: Vec<[bool; 2]>,
}

/// The nesting of a tuple that is written out, with its numbers.
fn numbers(staged: &Staged) -> Option<Nested<()>> {
    match staged {
        Staged::Known(Value::Tuple(tuple)) => Some(tuple.map(|_| ())),
        Staged::Call(function, modes) if function.name() == "()" => {
            modes.iter().map(numbers).collect::<Option<_>>().map(Nested::Tuple)
        }
        _ => (staged.kind() == Kind::Int).then_some(Nested::One(())),
    }
}

fn flatten(staged: &Staged, into: &mut Vec<Staged>) {
    match staged {
        Staged::Known(Value::Tuple(tuple)) => {
            into.extend(tuple.values().into_iter().map(|&n| Staged::Known(n.into())))
        }
        Staged::Call(function, modes) if function.name() == "()" => {
            modes.iter().for_each(|mode| flatten(mode, into))
        }
        number => into.push(number.clone()),
    }
}

fn known_number(staged: &Staged) -> Option<i64> {
    if let Staged::Known(Value::Tuple(Nested::One(number))) = staged { Some(*number) } else { None }
}

/// A tuple that is written out, with `None` for each unknown number.
fn tuple(staged: &Staged) -> Option<Nested<Option<i64>>> {
    let mut flat = Vec::new();
    flatten(staged, &mut flat);
    let mut flat = flat.iter();
    Some(numbers(staged)?.map(|()| flat.next().and_then(known_number)))
}

pub(super) fn literal(staged: &Staged) -> Option<(Layout, Vec<[Staged; 2]>)> {
    let Staged::Call(function, operands) = staged else { return None };
    let sample = Partial::of(staged).filter(|_| function.name() == ":")?.sample;
    let (mut extents, mut strides) = (Vec::new(), Vec::new());
    flatten(&operands[0], &mut extents);
    flatten(&operands[1], &mut strides);
    Some((sample, extents.into_iter().zip(strides).map(Into::into).collect()))
}

impl Partial {
    fn of(staged: &Staged) -> Option<Self> {
        let (function, operands) = match staged {
            Staged::Known(value) => {
                let sample = match value {
                    Value::Swizzled(swizzled) => swizzled.layout.clone(),
                    Value::Offset(slice) => slice.layout.clone(),
                    value => value.clone().try_into().ok()?,
                };
                return Some(Self { known: alloc::vec![[true; 2]; sample.leaves().len()], sample });
            }
            Staged::Call(function, operands) => (function.name(), operands),
            Staged::Input(..) => return None,
        };
        let shape = match (function, &operands[..]) {
            (":" | "column_major" | "row_major", [shape]) | (":", [shape, _]) => tuple(shape)?,
            ("()" | "column_major" | "row_major", modes) => {
                Nested::Tuple(modes.iter().map(tuple).collect::<Option<_>>()?)
            }
            ("swizzle", [_, _, _, layout]) | ("offset", [_, layout]) => return Self::of(layout),
            _ => return None,
        };
        let extents: Vec<bool> = shape.values().iter().map(|extent| extent.is_some()).collect();
        let (sizes, all) =
            (shape.map(|extent| extent.unwrap_or(1)), |known: &[bool]| !known.contains(&false));
        let (sample, strides): (Layout, Vec<bool>) = match function {
            ":" => {
                let stride = tuple(&operands[1])?;
                let known = stride.values().iter().map(|stride| stride.is_some()).collect();
                (Layout::new(sizes, stride.map(|stride| stride.unwrap_or(0))).ok()?, known)
            }
            "row_major" => {
                let sample = Layout::row_major_of(sizes).ok()?;
                (sample, (0..extents.len()).map(|leaf| all(&extents[leaf + 1..])).collect())
            }
            _ => (
                Layout::from_shape(sizes).ok()?,
                (0..extents.len()).map(|leaf| all(&extents[..leaf])).collect(),
            ),
        };
        let sample = sample
            .map_leaves(|leaf, old| Ok(if strides[leaf] { old } else { Leaf::new(old.extent, 0) }))
            .ok()?;
        Some(Self { sample, known: extents.into_iter().zip(strides).map(Into::into).collect() })
    }

    fn is_known(&self) -> bool {
        self.known.iter().all(|known| *known == [true; 2])
    }

    /// The sample has the real offsets below this index. The last extent is never read.
    fn trusted_below(&self) -> i64 {
        let mut size = 1;
        for (position, (leaf, &[extent, stride])) in self.sample.leaves().iter().zip(&self.known).enumerate()
        {
            if !stride || (!extent && position + 1 < self.known.len()) {
                return size;
            }
            size *= leaf.extent;
        }
        i64::MAX
    }

    fn mode(&self, mode: usize) -> Option<Self> {
        let start = self.sample.modes().take(mode).map(|mode| mode.leaves().len()).sum();
        let sample = self.sample.mode(mode).ok()?;
        Some(Self { known: self.known[start..][..sample.leaves().len()].to_vec(), sample })
    }
}

/// A value of the right kind and nesting, if those are known.
fn sample(staged: &Staged, unknown: i64) -> Option<Value> {
    match staged {
        Staged::Known(value) => Some(value.clone()),
        _ if let Some(tuple) = tuple(staged) => Some(tuple.map(|number| number.unwrap_or(unknown)).into()),
        Staged::Call(function, modes) if matches!(function.name(), "<>" | "()") => {
            function.call(&modes.iter().map(|mode| sample(mode, unknown)).collect::<Option<Vec<_>>>()?).ok()
        }
        _ => {
            Partial::of(staged).filter(|_| staged.kind() == Kind::Layout).map(|partial| partial.sample.into())
        }
    }
}

/// Fails if this call fails for all values of its unknown numbers.
pub(super) fn check(function: &Function, operands: &[Staged]) -> Result<()> {
    let name = function.name();
    // An unknown extent is 1, and an unknown stride or index 0.
    let unknown = |position| i64::from(position == 0 || !matches!(name, ":" | "eval" | "slice" | "index_of"));
    // Made-up numbers could tie in an order.
    let is_known_order =
        |position: usize| operands.get(position).is_none_or(|order| matches!(order, Staged::Known(_)));
    if (name == "tile_to_shape" && !is_known_order(2))
        || (name == "make_ordered_layout" && !is_known_order(1))
    {
        return Ok(());
    }
    let samples = operands.iter().enumerate().map(|(position, operand)| sample(operand, unknown(position)));
    if let Some(samples) = samples.collect::<Option<Vec<_>>>()
        && let Err(error) = function.call(&samples)
        && is_about_form(name, &error)
    {
        return Err(error);
    }

    let whole = |operation| {
        check_tile(operation, Partial::of(&operands[0]).as_ref(), Partial::of(&operands[1]).as_ref())
    };
    let operation = match name {
        "partition" if let Some(tiler) = operands.get(3) => {
            return check_tiling(Operation::Divide, Partial::of(&operands[0]).as_ref(), tiler);
        }
        "partition" => return whole(Operation::Compose),
        "blocked_product" | "raked_product" => return whole(Operation::Product),
        // A swizzle or an offset inside makes a composed layout, which always exists.
        "compose" | "composition" if matches!(operands[1].kind(), Kind::Swizzled | Kind::Offset) => {
            return Ok(());
        }
        "compose" | "composition" => Operation::Compose,
        // Which modes of the tiler meet the layout depends on the projection.
        "local_tile" if operands.len() == 4 => return Ok(()),
        _ if function.is_divide() => Operation::Divide,
        _ if name.ends_with("_product") => Operation::Product,
        "complement" => return Partial::of(&operands[0]).map_or(Ok(()), |layout| check_complement(&layout)),
        "swizzle" => {
            let numbers: Option<Vec<i64>> = operands[..3].iter().map(known_number).collect();
            return numbers.map_or(Ok(()), |n| crate::Swizzle::new(n[0], n[1], n[2]).map(drop));
        }
        _ => return Ok(()),
    };
    check_tiling(operation, Partial::of(&operands[0]).as_ref(), &operands[1])
}

/// Whether an error follows from kinds, nesting and known numbers alone.
fn is_about_form(name: &str, error: &LayoutError) -> bool {
    match error {
        LayoutError::NestingMismatch { .. }
        | LayoutError::NegativeExtent { .. }
        | LayoutError::WrongOperand { .. } => true,
        // `local_tile` slices a grid whose nesting depends on the numbers.
        LayoutError::Incompatible { role, .. } => name != "local_tile" || *role == "tiler",
        LayoutError::NoSuchMode { mode, .. } => *mode > 1,
        LayoutError::Overflow { .. } => name == ":",
        _ => false,
    }
}

/// Leaves that overlap go on doing so, whatever leaves are added.
fn check_complement(layout: &Partial) -> Result<()> {
    match layout.sample.complement(1) {
        Err(error @ LayoutError::NoComplement { .. }) => Err(error),
        _ => Ok(()),
    }
}

fn check_tiling(operation: Operation, layout: Option<&Partial>, tiler: &Staged) -> Result<()> {
    let modes: Vec<Staged> = match tiler {
        Staged::Known(value) => match Tiler::try_from(value.clone()) {
            Ok(Tiler::Layout(tile)) => {
                return check_tile(operation, layout, Partial::of(&Staged::Known(tile.into())).as_ref());
            }
            Ok(Tiler::ByMode(modes)) => modes.iter().map(|mode| Staged::Known(mode.clone().into())).collect(),
            _ => return Ok(()),
        },
        Staged::Call(function, modes) if matches!(function.name(), "<>" | "()") => modes.clone(),
        // Only the run can tell whether these go by mode.
        Staged::Input(_, false) => return Ok(()),
        _ if tiler.kind() == Kind::Tuple => return Ok(()),
        _ => return check_tile(operation, layout, Partial::of(tiler).as_ref()),
    };
    modes.iter().enumerate().try_for_each(|(position, tiler)| {
        let mode = layout.and_then(|layout| layout.mode(position));
        check_tiling(operation, mode.as_ref(), tiler).map_err(|error| error.in_mode(position))
    })
}

fn check_tile(operation: Operation, layout: Option<&Partial>, tile: Option<&Partial>) -> Result<()> {
    let complemented = match operation {
        Operation::Compose => None,
        Operation::Divide => tile,
        Operation::Product => layout,
    };
    let (Some(layout), Some(tile)) = (layout, tile) else {
        return complemented.map_or(Ok(()), check_complement);
    };
    let trusted = |error: &LayoutError| match error {
        LayoutError::Composition(refusal) => {
            let reached = refusal.inner.at(refusal.witness.index());
            reached.is_ok_and(|reached| match refusal.witness {
                Witness::Negative { .. } => layout.trusted_below() == i64::MAX,
                _ => reached < layout.trusted_below(),
            })
        }
        _ => false,
    };
    let mut failure = complemented.and_then(|operand| check_complement(operand).err());
    if operation != Operation::Product {
        failure = failure.or_else(|| layout.sample.compose(&tile.sample).err().filter(trusted));
    }
    if operation == Operation::Divide && tile.is_known() {
        // The sample is no larger than the real layout, so what it drops the real one drops too.
        failure = failure.or_else(|| match crate::divide::tile_and_rest(&layout.sample, &tile.sample) {
            Err(error) => Some(error),
            // The last mode of the rest grows with the layout, and may then divide evenly. A carry stays.
            Ok(inner) => layout.sample.compose(&inner).err().filter(|error| {
                trusted(error) && matches!(error, LayoutError::Composition(refusal) if matches!(refusal.witness, Witness::Carry { .. }))
            }),
        });
    }
    failure.map_or(Ok(()), |cause| Err(operation.failed(&layout.sample, &tile.sample, cause)))
}
