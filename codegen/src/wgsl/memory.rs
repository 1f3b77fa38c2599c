//! Prints arrays, and the accesses to them.

use super::Printer;
use crate::arena::Id;
use crate::lane::{Array, Atomic, Cell, Element, Expr, Instruction, Register, Space};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Load,
    Store,
    Atomic(Atomic),
}

impl Verb {
    /// The access to an element that is written `place`.
    fn on(self, place: &str, element: Element, value: &str) -> String {
        match (self, element.atomic) {
            (Self::Load, false) => place.into(),
            (Self::Load, true) => format!("atomicLoad(&{place})"),
            (Self::Store, false) => format!("{place} = {value}"),
            (Self::Store, true) => format!("atomicStore(&{place}, {value})"),
            (Self::Atomic(op), _) => format!("atomic{op:?}(&{place}, {value})"),
        }
    }

    /// The function that does this to a paged array.
    fn function(self, array: &str) -> String {
        let verb = if let Self::Atomic(op) = self { format!("{op:?}") } else { format!("{self:?}") };
        format!("{array}_{}", verb.to_lowercase())
    }
}

fn value_type(Element { dtype, lanes, .. }: Element) -> String {
    if lanes == 1 { dtype.to_string() } else { format!("vec{lanes}<{dtype}>") }
}

impl Printer<'_> {
    pub(super) fn declare_arrays(&mut self) {
        let mut bindings = 0..;
        for (id, array) in self.program.arrays.iter() {
            let (name, value) = (&self.arrays[id.index()], value_type(array.element));
            let element = if array.element.atomic { format!("atomic<{value}>") } else { value };
            match array.space {
                Space::Storage { writable, pages } => {
                    let access = if writable { "read_write" } else { "read" };
                    for (page, binding) in (0..pages).zip(&mut bindings) {
                        let name = if pages == 1 { name.clone() } else { format!("{name}_page{page}") };
                        self.out += &format!(
                            "@group(0) @binding({binding}) var<storage, {access}> {name}: array<{element}>;\n"
                        );
                    }
                }
                Space::Status => {
                    self.out +=
                        &format!("@group(1) @binding(1) var<storage, read_write> {name}: array<{element}>;\n")
                }
                Space::Private { length } => {
                    self.out += &format!("var<private> {name}: array<{element}, {length}>;\n")
                }
                Space::Shared { length } => {
                    self.out += &format!("var<workgroup> {name}: array<{element}, {length}>;\n")
                }
            }
        }

        let mut paged = Vec::new();
        self.program.visit(|instruction| {
            let access = match *instruction {
                Instruction::Store { cell, .. } => (Verb::Store, cell.array),
                Instruction::Define(register) => match self.program.registers[register].expr {
                    Expr::Load { cell, .. } => (Verb::Load, cell.array),
                    Expr::Atomic { op, cell, .. } => (Verb::Atomic(op), cell.array),
                    _ => return,
                },
                _ => return,
            };
            if self.program.arrays[access.1].pages() > 1 && !paged.contains(&access) {
                paged.push(access);
            }
        });
        paged.into_iter().for_each(|(verb, array)| self.paged_function(verb, array));
    }

    fn paged_function(&mut self, verb: Verb, id: Id<Array>) {
        let (array, name) = (&self.program.arrays[id], &self.arrays[id.index()]);
        let ty = value_type(array.element);
        let takes = if verb == Verb::Load { String::new() } else { format!(", value: {ty}") };
        let (gives, keyword) =
            if verb == Verb::Store { (String::new(), "") } else { (format!(" -> {ty}"), "return ") };
        self.out += &format!(
            "\nfn {}(page: u32, index: u32{takes}){gives} {{\n    switch page {{\n",
            verb.function(name)
        );
        for page in 0..array.pages() {
            let access = verb.on(&format!("{name}_page{page}[index]"), array.element, "value");
            self.out += &format!("        case {page}u: {{ {keyword}{access}; }}\n");
        }
        let nothing = if verb == Verb::Store { String::new() } else { format!("return {ty}(); ") };
        self.out += &format!("        default: {{ {nothing}}}\n    }}\n}}\n");
    }

    /// A masked lane reads element 0, which every binding has: with no branch, loads overlap freely. Where there are
    /// pages there is a branch anyway, and it asks for a page that is not there.
    pub(super) fn access(&self, verb: Verb, cell: Cell, mask: Option<Id<Register>>, value: &str) -> String {
        let (array, name) = (&self.program.arrays[cell.array], &self.arrays[cell.array.index()]);
        let index = self.whole(cell.index);
        let masked = |number: &str, instead: u32| {
            mask.map_or(number.into(), |mask| format!("select({instead}u, {number}, {})", self.whole(mask)))
        };
        if array.pages() == 1 {
            return verb.on(&format!("{name}[{}]", masked(index, 0)), array.element, value);
        }
        let value = if verb == Verb::Load { String::new() } else { format!(", {value}") };
        format!("{}({}, {index}{value})", verb.function(name), masked(self.whole(cell.page), array.pages()))
    }
}
