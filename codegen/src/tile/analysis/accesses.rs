//! A kernel's loads and writes, each with the loops and the schedule that it happens in.

use crate::arena::Id;
use crate::tile::*;

/// One access of a kernel.
pub struct Use<'k> {
    /// Where it is in the source.
    pub location: Location,
    /// The element.
    pub access: &'k Access,
    /// What happens to it.
    pub kind: UseKind<'k>,
    /// The loops that it is repeated over.
    pub loops: LoopSet,
    /// Its number among the kernel's [`Schedules`].
    pub schedule: usize,
}

/// What an access does.
#[derive(Clone, Copy)]
pub enum UseKind<'k> {
    /// Gives this value.
    Load(Id<Value>),
    /// Assigns.
    Store,
    /// Is a target of this merge.
    Merge(&'k Merge),
}

impl Kernel {
    /// Every access, in program order. A load comes once for each schedule that needs it.
    pub fn uses<'k>(&'k self) -> Vec<Use<'k>> {
        let (dependencies, schedules, mut uses) = (Dependencies::new(self), Schedules::of(self), Vec::new());
        let mut seen = vec![vec![false; self.values.len()]; schedules.all().len().max(1)];
        walk(&self.body, &mut |statement, _| {
            let schedule = schedules.number(statement);
            let mut add = |access: &'k Access, kind, location| {
                uses.push(Use {
                    location,
                    access,
                    kind,
                    loops: dependencies.of_all(access.operands()),
                    schedule,
                });
            };
            self.visit_unseen(statement.operands(), &mut seen[schedule], |value| {
                if let Op::Load(access) = &self.values[value].op {
                    add(access, UseKind::Load(value), self.values[value].location);
                }
            });
            match statement {
                Statement::Store { access, location, .. } => add(access, UseKind::Store, *location),
                Statement::Merge(merge) => {
                    merge.targets.iter().for_each(|access| add(access, UseKind::Merge(merge), merge.location))
                }
                _ => {}
            }
        });
        uses
    }
}
