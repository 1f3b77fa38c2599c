//! What each access moves, and the vectors that it allows.

use super::share::Share;
use crate::arena::Id;
use crate::call::Call;
use crate::tile::{Dependencies, Dim, Op, Role, Use, UseKind, Value};

/// An access, as the choice of schedule sees it.
pub struct Traffic {
    pub bytes: u64,
    pub element_bytes: u32,
    pub unit: Option<Id<Dim>>,
    pub widest: u32,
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
    let length = |dim| shares.iter().find(|share| share.dim == dim).map_or(1, |share| share.length);
    let describe = |usage: &Use<'_>| {
        let (access, dim) = (usage.access, |over| kernel.loops[over].dim);
        let element_bytes = kernel.stored(access.param).size();
        let is_plain = access.guard.is_none()
            && kernel.params[access.param].role == Role::In
            && (0..access.subscripts.len()).all(|mode| kernel.subscript_loop(access, mode).is_some());
        Traffic {
            bytes: usage
                .loops
                .iter()
                .fold(element_bytes.into(), |bytes: u64, over| bytes.saturating_mul(length(dim(over)))),
            element_bytes,
            unit: call.unit_loop(usage).map(|(over, _)| dim(over)),
            widest: call.widest(usage, &dependencies),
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
            strides: usage
                .loops
                .iter()
                .filter_map(|over| Some((dim(over), call.step(access, over)?.1.unsigned_abs())))
                .collect(),
        }
    };
    let mut traffic: Vec<_> = call.kernel.uses().iter().map(describe).collect();
    traffic.sort_by_key(|own| std::cmp::Reverse(own.bytes));
    traffic
}

/// The neighbours that a thread should hold on `dim`, and the size of the largest element that runs along it.
pub fn vector_run<'t>(share: &Share, traffic: impl Iterator<Item = &'t Traffic>) -> (u32, u32) {
    let along: Vec<_> = traffic.filter(|own| own.unit == Some(share.dim)).collect();
    // An access narrower than the run leaves gaps between the threads, so the narrowest decides.
    let common = along.iter().map(|own| own.widest).min().unwrap_or(1);
    let run = common.max(whole_word(share, along.iter().copied()));
    (share.wants(run), along.iter().map(|own| own.element_bytes).max().unwrap_or(4))
}

/// The neighbours on `dim` that spare its narrow stores their atomics.
pub fn whole_word<'t>(share: &Share, traffic: impl Iterator<Item = &'t Traffic>) -> u32 {
    let stores = traffic.filter(|own| own.is_store && own.unit == Some(share.dim));
    stores
        .map(|own| (4 / own.element_bytes, own.widest))
        .filter(|(word, widest)| word <= widest)
        .fold(1, |most, (word, _)| most.max(word))
}
