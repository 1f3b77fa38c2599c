//! Giving each tensor of a pass a binding and a vector width, within the device's limits.

use cosize_layout::Leaf;

use super::Scratch;
use super::{Binding, Entries, LeafClass, Method, TensorClass};
use crate::arena::Id;
use crate::call::{Bytes, COORDINATES, Call, View, reach};
use crate::dtype::Dtype;
use crate::error::PlanError;
use crate::lane::Element;
use crate::schedule::{Distribution, VECTOR_BYTES};
use crate::target::Target;
use crate::tile::{Builtin, Dependencies, Kernel, Merge, Op, Param, Role, Use, UseKind};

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
    pub tensors: Vec<Option<TensorClass>>,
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
}

/// The bytes from the view's lowest element to the end of the access that holds its highest.
fn span(view: &View, dtype: Dtype, width: u32) -> (u64, u64) {
    if view.layout.size() == 0 {
        return (0, VECTOR_BYTES.into());
    }
    let (elements, size) = (reach(view.offset, &view.layout), u64::from(dtype.size()));
    (
        elements.start as u64 * size,
        (elements.end as u64 * size).next_multiple_of((size * u64::from(width)).max(4)),
    )
}

struct Binder<'a> {
    target: &'a Target,
    scratch: &'a mut Scratch,
}

pub fn bind(
    call: &Call,
    method: Method,
    distribution: &Distribution,
    target: &Target,
    scratch: &mut Scratch,
) -> Result<Bound, PlanError> {
    Binder { target, scratch }.bind(call, method, distribution)
}

impl Binder<'_> {
    fn bind(&mut self, call: &Call, method: Method, distribution: &Distribution) -> Result<Bound, PlanError> {
        let mut needs = self.needs(call, method, distribution);
        for position in 0..needs.len() {
            let is_crowded =
                needs.iter().filter(|other| other.written && other.buffer == needs[position].buffer).count()
                    > 1;
            self.narrow(call, &mut needs[position], is_crowded);
        }

        let mut bound =
            Bound { tensors: vec![None; call.kernel.params.len()], bindings: Vec::new(), ranges: Vec::new() };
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
            let elements = paged.map_or(0, |binding| {
                bound.ranges[binding].size.0 / u64::from(call.kernel.stored(need.param).size())
            });
            let window = call.operand(need.param).window.map(|window| holding(window.total));
            bound.tensors[need.param.index()] =
                Some(classify(call, need, binding, holding(elements), window));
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

    fn needs(&mut self, call: &Call, method: Method, distribution: &Distribution) -> Vec<Need> {
        let (kernel, dependencies) = (&call.kernel, Dependencies::new(&call.kernel));
        let mut needs: Vec<Need> = Vec::new();
        let mut add = |param: Id<Param>, written, atomic, width, vector_mode| match needs
            .iter_mut()
            .find(|need| need.param == param)
        {
            Some(need) => {
                need.width = if need.vector_mode == vector_mode { need.width.min(width) } else { 1 };
                (need.written, need.atomic) = (need.written | written, need.atomic.or(atomic));
            }
            None => needs.push(Need {
                param,
                buffer: call.operand(param).view.buffer,
                written,
                atomic,
                width,
                vector_mode,
            }),
        };

        for usage in &call.kernel.uses() {
            let Use { access, kind, restaged, .. } = *usage;
            let restaged = restaged.map(|layout| call.distribute(layout));
            let (over, mode) = call.unit_loop(usage).unzip();
            let run = over.map_or(1, |over| {
                restaged.as_ref().unwrap_or(distribution).spread(kernel.loops[over].dim).run()
            });
            let atomic = match (kind, method) {
                (UseKind::Merge(merge), Method::Tiles) => atomic_element(kernel, merge, self.target),
                _ => None,
            };
            let width = call.widest(usage, &dependencies).min(1 << run.trailing_zeros());
            add(access.param, !matches!(kind, UseKind::Load(_)), atomic, width, mode.unwrap_or(0));
        }
        let searched =
            kernel.used_by(&kernel.body).into_iter().filter_map(|value| match kernel.values[value].op {
                Op::SegmentOf { offsets, .. } => Some(offsets),
                _ => None,
            });
        let sorted = match method {
            Method::CountDigits(pass) => vec![(pass.from, false), (Entries::Keys(pass.starts), true)],
            Method::MoveByDigit(pass, to) => {
                vec![(pass.from, false), (Entries::Keys(pass.starts), false), (to, true)]
            }
            Method::Tiles | Method::Bins(_) | Method::Table(_) => Vec::new(),
        };
        searched.for_each(|offsets| add(offsets, false, None, 1, 0));
        for (entries, written) in sorted {
            match entries {
                Entries::Keys(words) => add(words, written, None, 1, 0),
                Entries::Paired(pairs) => add(pairs, written, None, 2, 1),
                Entries::Apart { keys, order } => {
                    [keys, order].into_iter().for_each(|words| add(words, written, None, 1, 0))
                }
            }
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

    /// Cuts the width until the last vector is inside the buffer, and has no lane that another tensor may write.
    fn narrow(&self, call: &Call, need: &mut Need, is_crowded: bool) {
        let (view, dtype) = (&call.operand(need.param).view, call.kernel.stored(need.param));
        let overhangs = |width| {
            !call.extent(call.kernel.params[need.param].shape[need.vector_mode]).is_multiple_of(width)
        };
        while need.width > 1
            && (need.width * dtype.size() < 4
                || span(view, dtype, need.width).1 > self.scratch.buffers[need.buffer].0
                || (is_crowded && overhangs(need.width)))
        {
            need.width /= 2;
        }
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
        let (lane, bytes) = (if dtype == Dtype::F64 { dtype } else { Dtype::U32 }, dtype.size() * need.width);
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
    let modes = call.leaves(need.param).into_iter().map(|(leaves, fixed)| {
        let class = |(position, leaf): (usize, &Leaf)| {
            let stride = if leaf.extent > 1 { leaf.stride } else { 0 };
            LeafClass {
                extent: (position < fixed).then_some(leaf.extent as u32),
                stride: (position < fixed || matches!(stride, 0 | 1)).then_some(stride),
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
    let vector_mode = if need.width > 1 { need.vector_mode } else { 0 };
    TensorClass {
        binding,
        width: need.width,
        vector_mode,
        modes: modes.collect(),
        search_steps,
        address,
        window,
    }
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
