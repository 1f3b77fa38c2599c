//! The class of a small call that is one plain pass.
//!
//! It is a kernel and a [`Form`]. Its schedule is the one that the form's rounded extents would get. Its shader
//! is made for a stand-in whose every extent is ragged and more than a tile, so it assumes nothing of them. A call takes
//! that plan if the idle lanes cost it little.
//!
//! A class has a memory only for vector widths: a tensor that was once not aligned stays narrow in it.

use std::sync::{Arc, Mutex, PoisonError};

use num_integer::Integer;
use smallvec::SmallVec;

use super::form::{Aligned, Form, ROOM};
use crate::arena::Id;
use crate::call::{Bytes, Call};
use crate::pass::{Latitude, Pass, Scratch, grid_side};
use crate::plan::dispatch::Numbers;
use crate::plan::driver::Passes;
use crate::plan::{BufferRange, Derivation, Dispatch, Outcome, Planner, Shader};
use crate::schedule::Distribution;
use crate::schedule::auto::rounded::{LENGTHS, MOST_TURNS, choose_rounded, is_cheap};
use crate::target::Target;
use crate::tile::{Loop, Op, Schedule, nest};
use crate::transform::{Aims, CHOOSE_SCHEDULE, Part, Rewriter, STRATEGIES, Stage};

pub struct Class {
    schedule: Schedule,
    distribution: Distribution,
    /// That of a step.
    weight: u64,
    /// One for each dim.
    loops: SmallVec<[Id<Loop>; 4]>,
    /// Once a call has taken it: what the template takes to be aligned, and that, if there can be one.
    template: Mutex<Option<(Aligned, Option<Arc<Template>>)>>,
}

/// The pass of a stand-in.
struct Template {
    pass: Pass,
    shader: Arc<Shader>,
}

pub struct Member<'a> {
    call: &'a Call,
    template: Arc<Template>,
    workgroups: u64,
}

impl Planner {
    pub(super) fn small_member<'a>(
        &self,
        call: &'a Call,
        form: &Form,
        aligned: Aligned,
        class: &Class,
    ) -> Option<Member<'a>> {
        let workgroups = self.workgroups_if_cheap(call, class)?;
        let mut kept = class.template.lock().unwrap_or_else(PoisonError::into_inner);
        if kept.as_ref().is_none_or(|(assumed, _)| assumed & !aligned != 0) {
            let aligned = kept.as_ref().map_or(aligned, |(assumed, _)| assumed & aligned);
            *kept = Some((aligned, self.template(call, form, class, aligned).map(Arc::new)));
        }
        let template = kept.as_ref()?.1.clone()?;
        Some(Member { call, template, workgroups })
    }

    fn roomy_target(&self) -> Target {
        Target { binding_bytes: ROOM, buffer_bytes: ROOM, ..self.target().clone() }
    }

    /// `None` unless no other strategy has a use for its calls.
    pub(super) fn small_class(&self, call: &Call, form: &Form) -> Option<Class> {
        let (kernel, target, tuning) = (&call.kernel, &self.roomy_target(), &self.settings.tuning);
        // Where a subscript holds an extent, its lane in a vector would be worked out from the stand-in's.
        let subscripts = kernel.uses().into_iter().flat_map(|usage| &usage.access.subscripts);
        let is_extent =
            |value| matches!(kernel.values[value].op, Op::Extent(axis) if kernel.axes[axis].fixed.is_none());
        (!kernel.closure(subscripts.map(|subscript| subscript.value)).into_iter().any(is_extent))
            .then_some(())?;

        let rounded = form.stand_in(call, form.lengths.to_vec(), Aligned::MAX)?;
        let scratch = &mut Scratch { buffers: rounded.buffers.clone(), binding_bytes: ROOM };
        let rewriter = Rewriter::new(target, tuning, Aims::of(call), scratch);
        let part = Part { call: rounded, job: "", stage: Stage::Fitting };
        let mut earlier = STRATEGIES.iter().take_while(|strategy| strategy.name != CHOOSE_SCHEDULE.name);
        earlier.all(|strategy| (strategy.find)(&rewriter, &part).is_none()).then_some(())?;

        let mut rounded = part.call;
        if call.kernel.schedule.is_none() {
            choose_rounded(&mut rounded, target, tuning);
        }
        let mut loops: SmallVec<[_; 4]> = call.all_spans().iter().map(|span| span.over).collect();
        loops.sort_by_key(|&over| call.kernel.loops[over].dim);
        loops.dedup_by_key(|over| call.kernel.loops[*over].dim);
        let (distribution, weight, kernel) = (rounded.distribution(), rounded.weight(), &mut rounded.kernel);
        let schedule = std::mem::replace(&mut kernel.schedule, call.kernel.schedule.clone())?;
        let is_plain = *kernel == call.kernel && !kernel.has_own_schedules();
        is_plain.then(|| Class { schedule, distribution, weight, loops, template: Mutex::default() })
    }

    /// The workgroups of `call` under the schedule of its class, if that is about as fast as its own.
    fn workgroups_if_cheap(
        &self,
        call: &Call,
        Class { distribution, weight, loops, .. }: &Class,
    ) -> Option<u64> {
        let tuning = &self.settings.tuning;
        let dims = loops.iter().map(|&over| (call.loop_extent(over), call.tile(over, distribution)));
        is_cheap(dims, weight * call.store_weight(), tuning).then_some(())?;
        let (grid, body) = nest(&call.kernel.body);
        let workgroups = call.workgroups(&grid, distribution);
        let is_long = loops.iter().any(|&over| call.loop_extent(over) > LENGTHS[2]);
        let most_turns = if is_long { tuning.split_turns - 1 } else { MOST_TURNS };
        (workgroups <= grid_side(self.target()) && call.turns(body, distribution) <= most_turns)
            .then_some(workgroups)
    }

    /// The pass that is right for every call of a class whose tensors are `aligned`, if there is one.
    fn template(&self, call: &Call, form: &Form, class: &Class, aligned: Aligned) -> Option<Template> {
        let kernel = &call.kernel;
        let extents = kernel.axes.iter().zip(&form.lengths).map(|((id, axis), &length)| {
            let loops = kernel.loops.iter().filter(|(_, over)| over.axis == id);
            let tiles = loops.fold(1, |tiles, (over, _)| call.tile(over, &class.distribution).lcm(&tiles));
            if axis.fixed.is_some() || length == 1 { length } else { 2 * tiles + 1 }
        });
        let mut ragged = form.stand_in(call, extents.collect(), aligned)?;
        ragged.kernel.schedule = Some(class.schedule.clone());
        let mut scratch = Scratch { buffers: ragged.buffers.clone(), binding_bytes: ROOM };
        let pass = Pass::new(ragged, "", Latitude::Class, &self.roomy_target(), &mut scratch).ok()??;
        Some(Template { shader: self.shader(&pass).ok()?, pass })
    }
}

impl Member<'_> {
    /// Whole buffers, so that all offsets share a bind group too.
    fn ranges(&self) -> SmallVec<[BufferRange; 8]> {
        let whole = |&BufferRange { buffer, .. }: &_| BufferRange {
            buffer,
            start: Bytes(0),
            size: self.call.buffers[buffer],
        };
        self.template.pass.ranges.iter().map(whole).collect()
    }

    pub fn dispatch(&self, planner: &Planner) -> Dispatch {
        let Template { pass: Pass { spec, distributions, .. }, shader } = &*self.template;
        let (call, ranges, workgroups) = (self.call, &self.ranges()[..], self.workgroups);
        Numbers { call, spec, distribution: &distributions[0], ranges, workgroups }
            .dispatch(shader.clone(), planner.target())
    }

    /// As if the driver had made it.
    pub fn passes(&self) -> Passes {
        let Pass { spec, distributions, .. } = &self.template.pass;
        let call = Call { kernel: spec.kernel.clone(), ..self.call.clone() };
        let derived =
            |call: &Call, outcome| Derivation { call: call.clone(), buffers: call.buffers.len(), outcome };
        let outcome = Outcome::Rewritten {
            strategy: "take the plan that calls of about this size share",
            because: Some("it is small"),
            parts: vec![derived(&call, Outcome::Dispatched(0))],
        };
        let (spec, distributions, ranges) = (spec.clone(), distributions.clone(), self.ranges().to_vec());
        Passes {
            passes: vec![Pass {
                call,
                spec,
                latitude: Latitude::Class,
                distributions,
                ranges,
                workgroups: self.workgroups,
            }],
            scratch: Vec::new(),
            named: Vec::new(),
            derivation: derived(self.call, outcome),
            setback: None,
        }
    }
}
