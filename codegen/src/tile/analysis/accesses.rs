//! A kernel's loads and writes, each with the loops and the layout that it happens in.

use cosize_layout::Layout;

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
    /// The thread-value layout in force, if a restage has changed it.
    pub restaged: Option<&'k Layout>,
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
    /// Every access, in program order. A load comes once for each layout that needs it.
    pub fn uses(&self) -> Vec<Use<'_>> {
        let mut uses = Vec::new();
        self.collect_uses(&self.body, &Dependencies::new(self), None, &mut uses);
        uses
    }

    fn collect_uses<'k>(
        &'k self,
        body: &'k [Statement],
        dependencies: &Dependencies,
        mut restaged: Option<&'k Layout>,
        uses: &mut Vec<Use<'k>>,
    ) {
        for statement in body {
            let mut add = |access: &'k Access, kind, location| {
                let is_known =
                    |known: &Use<'_>| std::ptr::eq(known.access, access) && known.restaged == restaged;
                if !uses.iter().any(is_known) {
                    let loops = dependencies.of_all(access.operands());
                    uses.push(Use { location, access, kind, loops, restaged });
                }
            };
            for value in self.closure(statement.operands()) {
                if let Op::Load(access) = &self.values[value].op {
                    add(access, UseKind::Load(value), self.values[value].location);
                }
            }
            match statement {
                Statement::Store { access, location, .. } => add(access, UseKind::Store, *location),
                Statement::Merge(merge) => {
                    merge.targets.iter().for_each(|access| add(access, UseKind::Merge(merge), merge.location))
                }
                _ => {}
            }
            for (_, block) in statement.blocks() {
                self.collect_uses(block, dependencies, restaged, uses);
            }
            if let Statement::Restage(restage) = statement {
                restaged = Some(&restage.to);
            }
        }
    }
}
