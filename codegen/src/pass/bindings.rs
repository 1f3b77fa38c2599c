//! Giving each tensor of a pass a binding and a vector width, within the device's limits.

use cosize_layout::Leaf;

use super::Placement;
use super::Scratch;
use super::vectors::Accesses;
use super::{Binding, Latitude, LeafClass, TensorClass};
use crate::arena::Id;
use crate::call::{Bytes, COORDINATES, Call, View, reach};
use crate::dtype::Dtype;
use crate::error::PlanError;
use crate::lane::Element;
use crate::schedule::{Distribution, ModeLeaves, VECTOR_BYTES, unit_mode};
use crate::target::Target;
use crate::tile::{Builtin, Kernel, Merge, Op, Param, Role, Statement, Use, UseKind};

/// Every access to a paged tensor branches on the page: more of them save passes, and slow each.
const MOST_PAGES: u32 = 16;

/// A part of a buffer, never empty, and within the target's limits on alignment and size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferRange {
    /// One of the call's buffers, or after those, one of the plan's.
    pub buffer: usize,
    /// Its first byte.
    pub start: Bytes,
    /// Its length.
    pub size: Bytes,
}

/// The tensors of a pass, bound.
pub struct Bound {
    /// By version, and then by parameter.
    pub tensors: Vec<Vec<Option<TensorClass>>>,
    pub bindings: Vec<Binding>,
    /// By binding, with all of its pages.
    pub ranges: Vec<BufferRange>,
}

/// What a pass asks of one tensor.
struct Need {
    param: Id<Param>,
    buffer: usize,
    written: bool,
    /// For a merge by atomics.
    atomic: Option<Element>,
    width: u32,
    vector_mode: usize,
    /// By version.
    placements: Vec<Vec<Placement>>,
}

/// The bytes from the view's lowest element to the end of the access that holds its highest.
fn span(view: &View, dtype: Dtype, width: u32) -> (u64, u64) {
    if view.layout.size() == 0 {
        return (0, VECTOR_BYTES.into());
    }
    let (elements, access) = (reach(view.offset, &view.layout), dtype.bytes_of(width.into()).max(4));
    (
        dtype.bytes_of(elements.start as u64 + 1) - dtype.bytes_of(1),
        dtype.bytes_of(elements.end as u64).next_multiple_of(access),
    )
}

struct Binder<'a> {
    latitude: Latitude,
    target: &'a Target,
    scratch: &'a mut Scratch,
}

/// Binds the versions of one call alike. The last is the one that most tiles run.
pub fn bind(
    versions: &[&Call],
    distributions: &[Distribution],
    latitude: Latitude,
    target: &Target,
    scratch: &mut Scratch,
) -> Result<Bound, PlanError> {
    let accesses: Vec<_> = versions.iter().map(|call| Accesses::new(call, distributions)).collect();
    Binder { latitude, target, scratch }.bind(versions[0], &accesses)
}

impl Binder<'_> {
    fn bind(&mut self, call: &Call, versions: &[Accesses<'_>]) -> Result<Bound, PlanError> {
        let mut needs = self.needs(call, &versions[0].uses);
        for position in 0..needs.len() {
            let writers =
                needs.iter().filter(|other| other.written && other.buffer == needs[position].buffer).count();
            self.choose_width(call, versions, &mut needs[position], writers);
        }

        let tensors = vec![vec![None; call.kernel.params.len()]; versions.len()];
        let mut bound = Bound { tensors, bindings: Vec::new(), ranges: Vec::new() };
        let mut attached = Vec::new();
        for need in &needs {
            // A buffer that is written may be bound only once.
            let writable = needs.iter().any(|other| other.written && other.buffer == need.buffer);
            let binding = (need.buffer != COORDINATES)
                .then(|| self.attach(call, need, writable, &mut bound))
                .transpose()?;
            attached.push(binding);
        }
        self.page(&mut bound)?;
        // Lowered limits lower this one too, so that small tests reach the code for 64 bits.
        let holding = |count: u64| {
            if count <= self.target.longest_axis.into() { Dtype::U32 } else { Dtype::U64 }
        };
        for (need, binding) in needs.iter().zip(attached) {
            let paged = binding.filter(|&binding| bound.bindings[binding].pages > 1);
            let elements = paged
                .map_or(0, |binding| call.kernel.stored(need.param).count_in(bound.ranges[binding].size.0));
            let window = call.operand(need.param).window.map(|window| holding(window.total));
            let class = classify(call, need, binding, holding(elements), window);
            for (version, tensors) in bound.tensors.iter_mut().enumerate() {
                let placements = need.placements.get(version).cloned().unwrap_or_default();
                tensors[need.param.index()] = Some(TensorClass { placements, ..class.clone() });
            }
        }
        Ok(bound)
    }

    /// Gives several pages to each binding that is too large, or runs from one of its tensor's buffers into the next.
    fn page(&self, bound: &mut Bound) -> Result<(), PlanError> {
        let target = self.target;
        let (page, chunk) = (target.page_bytes(), target.chunk_bytes());
        let mut largest = None;
        for (binding, range) in bound.bindings.iter_mut().zip(&mut bound.ranges) {
            let (start, end) = (range.start.0, range.start.0 + range.size.0);
            let is_chunked = self.scratch.buffers[range.buffer].0 > target.buffer_bytes;
            if range.size.0 > target.binding_bytes || (is_chunked && start / chunk != (end - 1) / chunk) {
                largest = largest.max(Some((range.size.0, binding.name.clone())));
                (range.start, range.size) = (Bytes(start / page * page), Bytes(end - start / page * page));
                binding.pages = u32::try_from(range.size.0.div_ceil(page)).unwrap_or(u32::MAX);
            }
        }
        // The status buffer is in every pipeline's layout.
        let needed = 1 + bound.bindings.iter().map(|binding| u64::from(binding.pages)).sum::<u64>();
        let has_too_many_pages = bound.bindings.iter().any(|binding| binding.pages > MOST_PAGES);
        match largest {
            _ if needed <= target.bindings.into() && !has_too_many_pages => Ok(()),
            Some((bytes, tensor)) => {
                Err(PlanError::BindingTooLarge { tensor, bytes, limit: target.binding_bytes })
            }
            None => {
                Err(PlanError::Limit { resource: "storage bindings", needed, limit: target.bindings.into() })
            }
        }
    }

    fn needs(&mut self, call: &Call, uses: &[Use<'_>]) -> Vec<Need> {
        let (kernel, mut needs) = (&call.kernel, Vec::<Need>::new());
        let mut add = |param: Id<Param>, written, atomic, width: u32| match needs
            .iter_mut()
            .find(|need| need.param == param)
        {
            Some(need) => {
                (need.written, need.atomic, need.width) =
                    (need.written | written, need.atomic.or(atomic), need.width.min(width));
            }
            None => {
                let buffer = call.operand(param).view.buffer;
                needs.push(Need {
                    param,
                    buffer,
                    written,
                    atomic,
                    width,
                    vector_mode: 0,
                    placements: Vec::new(),
                });
            }
        };

        for &Use { access, kind, .. } in uses {
            match kind {
                UseKind::Merge(merge) => {
                    add(access.param, true, atomic_element(kernel, merge, self.target), 1)
                }
                _ => add(
                    access.param,
                    matches!(kind, UseKind::Store),
                    None,
                    kernel.stored(access.param).per_vector(),
                ),
            }
        }
        let searched =
            kernel.used_by(&kernel.body).into_iter().filter_map(|value| match kernel.values[value].op {
                Op::SegmentOf { offsets, .. } => Some(offsets),
                _ => None,
            });
        searched.for_each(|offsets| add(offsets, false, None, 1));
        if let Some(Statement::Radix(pass)) = kernel.primitive() {
            pass.tensors().into_iter().for_each(|(param, written, width)| add(param, written, None, width));
        }
        if let Some(param) = kernel.meeting() {
            add(param, true, Some(Element::atomic(Dtype::U32)), 1);
        }

        needs.sort_by_key(|need| need.param);
        // No binding may be empty.
        for need in needs
            .iter_mut()
            .filter(|need| need.buffer != COORDINATES && call.operand(need.param).view.layout.size() == 0)
        {
            need.buffer = self.scratch.new_buffer(Bytes(VECTOR_BYTES.into()));
        }
        needs
    }

    /// Cuts the width until its vectors pay, the last is inside the buffer, and none has a lane that another of the
    /// buffer's `writers` may write.
    fn choose_width(&self, call: &Call, versions: &[Accesses<'_>], need: &mut Need, writers: usize) {
        let (view, dtype) = (&call.operand(need.param).view, call.kernel.stored(need.param));
        let mode = unit_mode(&call.leaves(need.param)).filter(|_| need.buffer != COORDINATES);
        // A sort needs its pairs whole.
        let is_sort = matches!(call.kernel.primitive(), Some(Statement::Radix(_)));
        let mode =
            mode.filter(|_| self.latitude < Latitude::Small || is_sort || call.lies_on_vectors(need.param));
        let placed = |width: u32| {
            let overhangs = !call
                .divisible_length(call.kernel.params[need.param].shape[mode?])
                .is_multiple_of(width.into());
            let fits = width * dtype.bits() >= 32
                && span(view, dtype, width).1 <= self.scratch.buffers[need.buffer].0;
            (fits && !(writers > 1 && overhangs)).then_some(())?;
            let placed = versions.iter().map(|version| version.place(need.param, width, writers > 0));
            let (placements, pay): (Vec<_>, Vec<_>) = placed.collect::<Option<_>>()?;
            (pay.last() == Some(&true)).then_some((width, mode?, placements))
        };
        let chosen = (1..=need.width.ilog2()).rev().find_map(|bits| placed(1 << bits));
        (need.width, need.vector_mode, need.placements) = chosen.unwrap_or((1, 0, Vec::new()));
    }

    /// Puts `need` in a binding: one that its buffer already has, where it must or can.
    fn attach(
        &self,
        call: &Call,
        need: &Need,
        writable: bool,
        bound: &mut Bound,
    ) -> Result<usize, PlanError> {
        let (target, name) = (self.target, &call.kernel.params[need.param].name);
        let dtype = call.kernel.stored(need.param);
        let (lane, bytes) =
            (if dtype == Dtype::F64 { dtype } else { Dtype::U32 }, dtype.bytes_of(need.width.into()) as u32);
        let shares_words = (need.written && bytes < 4).then_some(Element::atomic(Dtype::U32));
        let element = need.atomic.or(shares_words).unwrap_or(Element {
            dtype: lane,
            lanes: bytes.div_ceil(lane.size()),
            atomic: false,
        });
        let (start, end) = span(&call.operand(need.param).view, dtype, need.width);
        let start = start - start % target.binding_alignment.max(VECTOR_BYTES.into());
        let joined = |range: &BufferRange| (start.min(range.start.0), end.max(range.start.0 + range.size.0));

        let existing = bound.ranges.iter().zip(&bound.bindings).position(|(range, binding)| {
            let (start, end) = joined(range);
            range.buffer == need.buffer
                && (writable || (binding.element == element && end - start <= target.binding_bytes))
        });
        let position = existing.unwrap_or_else(|| {
            bound.bindings.push(Binding { name: name.clone(), element, writable, pages: 1 });
            bound.ranges.push(BufferRange {
                buffer: need.buffer,
                start: Bytes(start),
                size: Bytes(end - start),
            });
            bound.ranges.len() - 1
        });
        let (binding, range) = (&mut bound.bindings[position], &mut bound.ranges[position]);
        binding.element = common_element(binding.element, element)
            .ok_or_else(|| PlanError::SharedBuffer { first: binding.name.clone(), second: name.clone() })?;
        let (start, end) = joined(range);
        (range.start, range.size) = (Bytes(start), Bytes(end - start));

        Ok(position)
    }
}

/// An element that both kinds of access can be made of.
fn common_element(a: Element, b: Element) -> Option<Element> {
    match (a.atomic, b.atomic) {
        _ if (a.dtype == Dtype::F64) != (b.dtype == Dtype::F64) => None,
        (true, true) => (a == b).then_some(a),
        (true, false) => Some(a),
        (false, true) => Some(b),
        (false, false) => Some(Element { lanes: a.lanes.min(b.lanes), ..a }),
    }
}

fn classify(
    call: &Call,
    need: &Need,
    binding: Option<usize>,
    address: Dtype,
    window: Option<Dtype>,
) -> TensorClass {
    let modes = call.leaves(need.param);
    let dense = call.dense_modes(need.param, &modes);
    let grain = grain(call, need, &modes, &dense);
    let modes = modes.into_iter().enumerate().map(|(mode, (leaves, fixed))| {
        let class = |(position, leaf): (usize, &Leaf)| {
            let stride = if leaf.extent > 1 { leaf.stride } else { 0 };
            LeafClass {
                extent: (position < fixed).then_some(leaf.extent as u32),
                stride: (position < fixed || matches!(stride, 0 | 1) || dense.contains(&mode))
                    .then_some(stride),
            }
        };
        leaves.iter().enumerate().map(class).collect()
    });
    let Param { role, shape, .. } = &call.kernel.params[need.param];
    let is_searched = |value| matches!(call.kernel.values[value].op, Op::SegmentOf { offsets, .. } if offsets == need.param);
    let is_searched = matches!(role, Role::Segments { .. })
        && call.kernel.used_by(&call.kernel.body).into_iter().any(is_searched);
    // In steps of four, so that few new sizes need a new shader.
    let search_steps =
        if is_searched { (call.extent(shape[0]).max(1).ilog2() + 1).next_multiple_of(4) } else { 0 };
    TensorClass {
        binding,
        width: need.width,
        vector_mode: need.vector_mode,
        grain,
        placements: Vec::new(),
        modes: modes.collect(),
        search_steps,
        address,
        window,
    }
}

/// The [`TensorClass::grain`] of a tensor of blocks that are read element by element, and 1 for any other.
fn grain(call: &Call, need: &Need, modes: &[ModeLeaves], dense: &[usize]) -> u32 {
    let (kernel, offset) = (&call.kernel, call.operand(need.param).view.offset);
    let block = dense.first().and_then(|&mode| kernel.axes[kernel.params[need.param].shape[mode]].fixed);
    let Some(block) = block.filter(|_| need.width == 1 && !need.written && need.buffer != COORDINATES) else {
        return 1;
    };
    let told = modes.iter().enumerate().filter(|(mode, _)| !dense.contains(mode)).flat_map(|(_, own)| &own.0);
    let most = block | (32 / kernel.stored(need.param).bits()).max(1);
    1 << told.fold(offset | i64::from(most), |bits, leaf| bits | leaf.stride).trailing_zeros()
}

/// The element that a merge's target is bound as, if atomics give the result that the merge asks for.
pub fn atomic_element(kernel: &Kernel, merge: &Merge, target: &Target) -> Option<Element> {
    use {Builtin::*, Dtype::*};
    let monoid = &kernel.monoids[merge.monoid];
    let stored = kernel.stored(merge.targets[0].param);
    let dtype = match (stored, monoid.builtin?) {
        (_, Last) => return None,
        _ if kernel.dtype(monoid.identity[0]) != stored => return None,
        (Bool, _) => U32,
        (U32 | I32, Sum | Min | Max | And | Or) => stored,
        (F32, Max) => U32,
        (F32, Min) => I32,
        (F32, Sum) if merge.unordered && target.float_atomics => F32,
        _ => return None,
    };
    Some(Element::atomic(dtype))
}
