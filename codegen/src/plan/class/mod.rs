//! Plans that serve a class of calls, so that a new size or offset only fills in numbers.
//!
//! A [`small`] call has one of a few wide classes, and any other a narrow one of [`nearby`] sizes. Its class, and whether
//! it takes the plan of that, follow from the call alone, so floats round the same way whatever was launched before.

mod form;
mod nearby;
mod small;

use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::{FxBuildHasher, FxHashMap};

use self::form::Form;
use super::driver::Passes;
use super::{Plan, Planner};
use crate::call::Call;
use crate::tile::Kernel;

/// How many classes of each kind a planner keeps.
const KEPT_CLASSES: usize = 1024;

#[derive(Default)]
pub(super) struct Classes {
    small: ByKernel<Form, small::Class>,
    nearby: ByKernel<nearby::Sizes, nearby::Class>,
}

/// By the hash of a kernel, and a key: that kernel, and its class if that has a plan.
type Entries<K, T> = FxHashMap<(u64, K), (Kernel, Option<Arc<T>>)>;

struct ByKernel<K, T>(Mutex<Entries<K, T>>);

impl<K, T> Default for ByKernel<K, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, T> ByKernel<K, T> {
    fn get(
        &self,
        (kernel, hash): (&Kernel, u64),
        key: &K,
        make: impl FnOnce() -> Option<T>,
    ) -> Option<Arc<T>> {
        let (entries, key) = (|| self.0.lock().unwrap_or_else(PoisonError::into_inner), (hash, key.clone()));
        let known = entries().get(&key).filter(|entry| entry.0 == *kernel).map(|entry| entry.1.clone());
        known.unwrap_or_else(|| {
            let class = make().map(Arc::new);
            let mut entries = entries();
            if entries.len() >= KEPT_CLASSES {
                entries.clear();
            }
            entries.insert(key, (kernel.clone(), class.clone()));
            class
        })
    }
}

/// A call with the plan of its class.
pub(super) enum Member<'a> {
    Small(small::Member<'a>),
    Nearby(&'a Call, Arc<nearby::Class>),
}

impl Planner {
    /// `call` with the plan of its class, if it takes that.
    pub(super) fn member<'a>(&self, call: &'a Call) -> Option<Member<'a>> {
        let (classes, (form, aligned)) = (self.classes.as_ref()?, Form::of(call, self.target())?);
        let kernel = (&call.kernel, FxBuildHasher.hash_one(&call.kernel));
        let small = classes.small.get(kernel, &form, || self.small_class(call, &form));
        if let Some(member) = small.and_then(|class| self.small_member(call, &form, aligned, &class)) {
            return Some(Member::Small(member));
        }
        let sizes = nearby::Sizes::of(call);
        Some(Member::Nearby(call, classes.nearby.get(kernel, &sizes, || self.nearby_class(call, &sizes))?))
    }
}

impl Member<'_> {
    pub fn plan(&self, planner: &Planner) -> Plan {
        let (scratch, dispatches) = match self {
            Self::Small(member) => (Vec::new(), vec![member.dispatch(planner)]),
            Self::Nearby(call, class) => class.plan(call, planner.target()),
        };
        Plan { scratch, dispatches, is_shared: true }
    }

    /// As if the driver had made them.
    pub fn passes(&self, planner: &Planner) -> Passes {
        match self {
            Self::Small(member) => member.passes(),
            Self::Nearby(call, _) => planner.nearby_passes(call),
        }
    }
}
