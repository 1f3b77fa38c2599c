//! Cutting a call in two along an axis: each view is divided, and the kernel keeps its meaning on both halves.

use cosize_layout::{Layout, Leaf};
use num_integer::Integer;

use crate::arena::Id;
use crate::call::{Call, Window};
use crate::dtype::Dtype;
use crate::scalar::Binary;
use crate::tile::*;

/// A cut is made at a multiple of this where it can be, which keeps the second half aligned for vectors.
const ALIGNMENT: u64 = 16;

/// A number of up to 64 bits that a kernel is told at launch, as the extents of two axes.
#[derive(Clone, Copy)]
struct WideNumber([Id<Axis>; 2]);

impl WideNumber {
    fn new(call: &mut Call, name: &str) -> Self {
        Self([call.add_axis(name, 0), call.add_axis(&format!("{name}_high"), 0)])
    }

    fn set(self, call: &mut Call, value: u64) {
        (call.extents[self.0[0].index()], call.extents[self.0[1].index()]) =
            (value & 0xffff_ffff, value >> 32);
    }

    /// Its low word, and all of it.
    fn values(self, kernel: &mut Kernel) -> [Id<Value>; 2] {
        let words = self.0.map(|axis| kernel.extent_of(axis));
        let [low, high] = words.map(|word| kernel.convert(word, Dtype::U64));
        let high = kernel.with(high, Binary::Shl, 32);
        [words[0], kernel.binary(Binary::Or, high, low)]
    }
}

/// A call whose kernel no longer minds where on an axis its views begin.
pub struct Cut {
    pub call: Call,
    axis: Id<Axis>,
    origin: WideNumber,
    /// Where the second half begins.
    middle: u64,
}

impl Call {
    /// The tensors that the kernel addresses.
    pub(crate) fn tensors_in_use(&self) -> Vec<Id<Param>> {
        let mut params: Vec<_> = self.kernel.uses().iter().map(|usage| usage.access.param).collect();
        if let Some(Statement::Radix(pass)) = self.kernel.primitive() {
            params.extend(pass.tensors().into_iter().map(|(param, ..)| param));
        }
        params.extend(self.kernel.meeting());
        params.sort();
        params.dedup();
        params
    }

    /// The mode of `param` that a cut of `axis` divides. Offsets are divided with their segments.
    pub(crate) fn modes_on(&self, param: Id<Param>, axis: Id<Axis>) -> Vec<usize> {
        let Param { role, shape, .. } = &self.kernel.params[param];
        let counts = matches!(role, Role::Segments { count, .. } if *count == axis);
        (0..shape.len()).filter(|&mode| counts || shape[mode] == axis).collect()
    }
}

impl Cut {
    /// `None` if the views cannot all be divided at one place, or the kernel needs the axis whole.
    pub fn new(mut call: Call, axis: Id<Axis>) -> Option<Self> {
        let length = call.length(axis);
        let mut granule = 1;
        for param in call.tensors_in_use() {
            for mode in call.modes_on(param, axis) {
                let leaves = &call.mode_leaves(param, mode).0;
                granule =
                    granule.lcm(&leaves[..leaves.len() - 1].iter().map(|leaf| leaf.extent as u64).product());
            }
        }
        let granule = [granule.lcm(&ALIGNMENT), granule].into_iter().find(|&granule| granule < length)?;
        let name = call.kernel.axes[axis].name.clone();
        let [origin, total] =
            ["origin", "total"].map(|what| WideNumber::new(&mut call, &format!("{name}_{what}")));
        total.set(&mut call, length);
        call.kernel.axes[axis].fixed = None;
        localise(&mut call.kernel, axis, origin, total, length > u32::MAX.into())?;
        Some(Self { call, axis, origin, middle: (length / 2).next_multiple_of(granule) })
    }

    /// One half of `call`, which is this one's with whatever body.
    pub fn half(&self, mut call: Call, is_second: bool) -> Call {
        let whole = call.length(self.axis);
        let (start, length) = if is_second { (self.middle, whole - self.middle) } else { (0, self.middle) };
        for param in call.tensors_in_use() {
            let (mut modes, divided) = (call.leaves(param), call.modes_on(param, self.axis));
            let Param { role, shape, .. } = &call.kernel.params[param];
            let operand = call.operands[param.index()].as_mut().expect("a tensor has an operand");
            if matches!(role, Role::Index { into, .. } if *into == self.axis) {
                let outer = operand.window.unwrap_or(Window { origin: 0, total: whole });
                operand.window = Some(Window { origin: outer.origin + start, ..outer });
                operand.groups = None;
            }
            for &mode in &divided {
                let (last, inner) = modes[mode].0.split_last_mut().expect("a mode has a leaf");
                let inner: i64 = inner.iter().map(|leaf| leaf.extent).product();
                // Offsets have one more than the segments.
                let extent = length + u64::from(shape[mode] != self.axis);
                call.extents[shape[mode].index()] = extent;
                operand.view.offset += start as i64 / inner * last.stride;
                *last = Leaf::new(extent as i64 / inner, last.stride);
            }
            if !divided.is_empty() {
                let layout = modes
                    .into_iter()
                    .map(|(leaves, _)| Layout::from_leaves(leaves))
                    .collect::<Result<Vec<_>, _>>();
                operand.view.layout = layout.and_then(Layout::from_modes).expect("a part of a layout is one");
                operand.groups = None;
            }
        }
        call.extents[self.axis.index()] = length;
        self.origin.set(&mut call, start);
        call
    }
}

/// Makes subscripts on `axis` count from the start of the half, and its coordinates and extent stay what they were as
/// numbers. If `is_huge` they no longer fit their type, and may only be compared, or cast to one that they do.
fn localise(
    kernel: &mut Kernel,
    axis: Id<Axis>,
    origin: WideNumber,
    total: WideNumber,
    is_huge: bool,
) -> Option<()> {
    let (used, [origin, total]) =
        (kernel.used_by(&kernel.body), [origin, total].map(|told| told.values(kernel)));
    // Each value that changes: what stands for it as a subscript, as a u32, and as a u64.
    let mut replaced = Vec::new();
    for &value in &used {
        match kernel.values[value].op {
            Op::Coordinate(over) if kernel.loops[over].axis == axis => {
                let local = kernel.values.push(kernel.values[value].clone());
                kernel.loops[over].coordinate = local;
                let wide = kernel.convert(local, Dtype::U64);
                replaced.push((
                    value,
                    local,
                    [
                        kernel.binary(Binary::Add, local, origin[0]),
                        kernel.binary(Binary::Add, wide, origin[1]),
                    ],
                ));
            }
            Op::Extent(own) if own == axis => replaced.push((value, value, total)),
            Op::SegmentOf { offsets, .. } if matches!(kernel.params[offsets].role, Role::Segments { count, .. } if count == axis) =>
            {
                return None;
            }
            _ => {}
        }
    }

    let local = |value| replaced.iter().find(|own| own.0 == value && own.1 != value).map(|own| own.1);
    let mut is_divisible = true;
    let mut relocate = |kernel: &mut Kernel, access: &mut Access| {
        let Param { role, shape, .. } = kernel.params[access.param].clone();
        let counts = matches!(role, Role::Segments { count, .. } if count == axis);
        for (subscript, _) in
            access.subscripts.iter_mut().zip(shape).filter(|&(_, own)| counts || own == axis)
        {
            match (local(subscript.value), &kernel.values[subscript.value].op) {
                (Some(local), _) => subscript.value = local,
                (_, &Op::Binary(Binary::Add, segment, one)) if counts && let Some(local) = local(segment) => {
                    subscript.value = kernel.binary(Binary::Add, local, one)
                }
                (_, Op::Load(index)) => {
                    is_divisible &= !subscript.reports
                        && matches!(kernel.params[index.param].role, Role::Index { into, .. } if into == axis)
                }
                _ => is_divisible = false,
            }
        }
    };
    for &value in &used {
        if let Op::Load(mut access) = kernel.values[value].op.clone() {
            relocate(kernel, &mut access);
            kernel.values[value].op = Op::Load(access);
        }
    }
    let mut body = std::mem::take(&mut kernel.body);
    edit(&mut body, &mut |statement| match statement {
        Statement::Store { access, .. } => relocate(kernel, access),
        Statement::Merge(merge) => merge.targets.iter_mut().for_each(|target| relocate(kernel, target)),
        _ => {}
    });
    kernel.body = body;

    for &(old, _, [narrow, wide]) in &replaced {
        kernel.values[old].op = Op::Cast(narrow);
        for &value in &used {
            let holds_it = kernel.dtype(value).size() == 8 || kernel.dtype(value).is_float();
            kernel.values[value].op = match kernel.values[value].op {
                Op::Cast(operand) if operand == old && holds_it => Op::Cast(wide),
                Op::Binary(op, a, b) if is_huge && op.is_comparison() && [a, b].contains(&old) => {
                    let [a, b] =
                        [a, b].map(|side| if side == old { wide } else { kernel.convert(side, Dtype::U64) });
                    Op::Binary(op, a, b)
                }
                _ => continue,
            };
        }
    }
    let would_wrap = is_huge
        && kernel.used_by(&kernel.body).iter().any(|value| replaced.iter().any(|own| own.0 == *value));
    (is_divisible && !would_wrap).then_some(())
}
