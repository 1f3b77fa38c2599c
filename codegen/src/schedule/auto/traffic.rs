//! What each access moves, and the vectors that it allows.

use std::mem::discriminant;

use rustc_hash::FxHashSet;

use super::share::Share;
use crate::arena::Id;
use crate::call::Call;
use crate::scalar::Binary;
use crate::tile::{Access, Dependencies, Dim, Loop, Op, Param, Role, Use, UseKind, Value};

/// The longest run that a thread is given for its vectors. A whole vector of 4-bit integers takes too many registers.
const MOST_NEIGHBOURS: u32 = 16;

/// An access, as the choice of schedule sees it.
pub struct Traffic {
    pub param: Id<Param>,
    /// Whether its author computes a subscript.
    pub is_computed: bool,
    pub bytes: u64,
    /// What it and its siblings move at each step of `unit`.
    pub element_bits: u32,
    pub unit: Option<Id<Dim>>,
    pub widest: u32,
    /// The dims that it varies with.
    pub dims: Vec<Id<Dim>>,
    pub is_load: bool,
    pub is_store: bool,
    /// For a load whose address comes from another, how many times over it should be in flight: once, or twice where
    /// half the indices are for another window.
    pub awaited: u32,
    /// The value, if it is a load that any thread could make just as well.
    pub movable: Option<Id<Value>>,
    pub strides: Vec<(Id<Dim>, u64)>,
}

/// The accesses, heaviest first.
pub fn traffic(call: &Call, shares: &[Share]) -> Vec<Traffic> {
    let (kernel, dependencies) = (&call.kernel, Dependencies::new(&call.kernel));
    let steps = kernel
        .iterations()
        .into_iter()
        .map(|own| (kernel.loops[own.span.over].dim, call.typical_length(&own.span)));
    let lengths: Vec<_> = shares.iter().map(|share| (share.dim, share.length)).chain(steps).collect();
    let length = |dim| lengths.iter().find(|own| own.0 == dim).map_or(1, |own| own.1);
    let uses = kernel.uses();
    let describe = |usage: &Use<'_>| {
        let (access, dim) = (usage.access, |over: Id<Loop>| kernel.loops[over].dim);
        let (dtype, strides) = (kernel.stored(access.param), call.strides(access));
        let is_plain = access.guard.is_none()
            && kernel.params[access.param].role == Role::In
            && (0..access.subscripts.len()).all(|mode| kernel.subscript_loop(access, mode).is_some());
        // Accesses such as `x[2 * n]` and `x[2 * n + 1]` go through neighbouring elements together.
        let is_sibling = |other: &&Use<'_>| {
            other.access.param == access.param
                && discriminant(&other.kind) == discriminant(&usage.kind)
                && other.loops == usage.loops
        };
        let siblings: FxHashSet<_> =
            uses.iter().filter(is_sibling).map(|other| &other.access.subscripts).collect();
        let steps = strides.iter().map(|&(over, stride)| (over, stride.unsigned_abs()));
        let unit = steps
            .clone()
            .min_by_key(|(_, step)| *step)
            .filter(|&(_, step)| step <= siblings.len().min(8) as u64);
        let step = unit.map_or(1, |(_, step)| step as u32);
        let widest = match unit {
            Some((over, _)) if !matches!(usage.kind, UseKind::Merge(_)) && call.is_aligned(over) => {
                match call.plain_vector(usage, &dependencies) {
                    Some((own, widest)) if own == over => widest,
                    _ => {
                        let mut widths = (0..=dtype.per_vector().ilog2()).rev().map(|bits| 1_u32 << bits);
                        let granule = |other| if call.is_aligned(other) { MOST_NEIGHBOURS } else { 1 };
                        let width = widths.find(|&width| call.phase(access, width, granule).is_some());
                        (width.unwrap_or(1) >> step.trailing_zeros()).max(1)
                    }
                }
            }
            _ => 1,
        };
        // A thread's neighbours in one block share its scale and its words.
        let blocked =
            block_loop(call, access).filter(|_| unit.is_none() && matches!(usage.kind, UseKind::Load(_)));
        Traffic {
            param: access.param,
            is_computed: access.subscripts.iter().any(|own| own.reports),
            bytes: dtype.bytes_of(
                usage.loops.iter().fold(1, |steps: u64, over| steps.saturating_mul(length(dim(over)))),
            ),
            element_bits: dtype.bits() * step,
            unit: unit.map(|(over, _)| over).or(blocked).map(dim),
            widest: if blocked.is_some() { MOST_NEIGHBOURS } else { widest.min(MOST_NEIGHBOURS) },
            dims: usage.loops.iter().map(dim).collect(),
            awaited: access.subscripts.iter().fold(0, |most, own| {
                match (usage.kind, &kernel.values[own.value].op) {
                    (UseKind::Load(_), Op::Load(index)) => {
                        most.max(1 + u32::from(call.operand(index.param).window.is_some()))
                    }
                    _ => most,
                }
            }),
            is_load: matches!(usage.kind, UseKind::Load(_)),
            is_store: matches!(usage.kind, UseKind::Store),
            movable: if let (UseKind::Load(value), true) = (usage.kind, is_plain) {
                Some(value)
            } else {
                None
            },
            strides: steps.map(|(over, step)| (dim(over), step)).collect(),
        }
    };
    let mut traffic: Vec<_> = uses.iter().map(describe).collect();
    traffic.sort_by_key(|own| std::cmp::Reverse(own.bytes));
    traffic
}

/// The loop that a subscript such as `k / 32` cuts into blocks, each of whole runs.
fn block_loop(call: &Call, access: &Access) -> Option<Id<Loop>> {
    let kernel = &call.kernel;
    access.subscripts.iter().find_map(|subscript| {
        let Op::Binary(Binary::Div, step, length) = kernel.values[kernel.uncast(subscript.value)].op else {
            return None;
        };
        let Op::Literal(length) = kernel.values[length].op else { return None };
        kernel
            .cast_coordinate(step)
            .filter(|&over| call.is_aligned(over) && length.bits() % u64::from(MOST_NEIGHBOURS) == 0)
    })
}

/// The neighbours that a thread should hold on `dim`, and the bits of the largest element that runs along it.
pub fn vector_run<'t>(share: &Share, traffic: impl Iterator<Item = &'t Traffic>) -> (u32, u32) {
    let along: Vec<_> = traffic.filter(|own| own.unit == Some(share.dim)).collect();
    // An access narrower than the run leaves gaps between the threads, so the narrowest decides.
    let common = along.iter().map(|own| own.widest).min().unwrap_or(1);
    let run = common.max(whole_word(share, along.iter().copied()));
    (share.wants(run), along.iter().map(|own| own.element_bits).max().unwrap_or(32))
}

/// The neighbours on `dim` that spare its narrow stores their atomics.
pub fn whole_word<'t>(share: &Share, traffic: impl Iterator<Item = &'t Traffic>) -> u32 {
    let stores = traffic.filter(|own| own.is_store && own.unit == Some(share.dim));
    stores
        .map(|own| ((32 / own.element_bits).max(1), own.widest))
        .filter(|(word, widest)| word <= widest)
        .fold(1, |most, (word, _)| most.max(word))
}
