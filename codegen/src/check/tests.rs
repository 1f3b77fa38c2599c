//! IR that the front end never builds. Users' mistakes are compile-fail tests.

use super::*;
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::scalar::{Binary, Unary};
use crate::tile::*;

/// `for r in grid(R) { y[r] = reduce(sum, C, |c| x[(r, c)]) }`, with the handles that the cases damage.
struct Rows {
    kernel: Kernel,
    inner: Id<Loop>,
    item: Id<Value>,
    total: Id<Value>,
}

impl Rows {
    fn new() -> Self {
        let mut kernel = Kernel::default();
        let axes = ["R", "C"].map(|name| kernel.axis(name));
        let x = kernel.param("x", Role::In, Dtype::F32, axes.to_vec());
        let y = kernel.param("y", Role::Out, Dtype::F32, vec![axes[0]]);
        let [outer, inner] = [(axes[0], "r"), (axes[1], "c")].map(|(axis, name)| {
            let dim = kernel.dims.push(Dim { name: name.into() });
            kernel.new_loop(axis, dim)
        });
        let [r, c] = [outer, inner].map(|over| kernel.loops[over].coordinate);
        let (item, total) = (kernel.load(Access::quiet(x, [r, c])), kernel.value(Op::Result, Dtype::F32));
        let monoid = kernel.builtin_monoid(Builtin::Sum, Dtype::F32.into());
        let parts = vec![Sequence::new(Span::whole(inner), Vec::new(), vec![item])];
        let body = vec![
            Statement::Reduce { monoid, parts, results: vec![total], schedule: None },
            Statement::Store {
                access: Access::quiet(y, [r]),
                value: total,
                location: Location::default(),
                schedule: None,
            },
        ];
        kernel.body = vec![Statement::For { span: Span::whole(outer), body }];
        Self { kernel, inner, item, total }
    }

    fn block(&mut self) -> &mut Vec<Statement> {
        let Statement::For { body, .. } = &mut self.kernel.body[0] else { unreachable!() };
        body
    }

    fn sequence(&mut self) -> &mut Sequence {
        let Statement::Reduce { parts, .. } = &mut self.block()[0] else { unreachable!() };
        &mut parts[0]
    }

    fn store(&mut self, new: Id<Value>) {
        let Statement::Store { value, .. } = &mut self.block()[1] else { unreachable!() };
        *value = new;
    }

    fn store_op(&mut self, op: Op) {
        let value = self.kernel.value(op, Dtype::F32);
        self.store(value);
    }
}

#[test]
fn sound_kernels_pass() {
    check(&Rows::new().kernel).unwrap();
    check(&Kernel::group_by()).unwrap();
}

#[test]
fn malformed_ir_is_refused() {
    type Damage = fn(&mut Rows);
    let cases: [(&str, Damage); 15] = [
        ("out of range", |rows| rows.store(Id::new(99))),
        ("out of range", |rows| rows.kernel.loops[rows.inner].axis = Id::new(2)),
        ("before its operand", |rows| rows.store_op(Op::Cast(Id::new(rows.kernel.values.len())))),
        ("one subscript for each axis", |rows| rows.store_op(Op::Load(Access::quiet(Id::new(0), [])))),
        ("not defined for its types", |rows| rows.store_op(Op::Unary(Unary::Not, rows.total))),
        ("not defined for its types", |rows| rows.store_op(Op::Binary(Binary::Add, rows.total, Id::new(0)))),
        ("do not have its types", |rows| rows.store(Id::new(0))),
        ("outside its loop", |rows| rows.store(rows.item)),
        ("outside its loop", |rows| rows.block().reverse()),
        ("outside its loop", |rows| rows.store_op(Op::Operand)),
        ("share a dim", |rows| rows.kernel.loops[rows.inner].dim = Id::new(0)),
        ("two statements run one loop", |rows| rows.sequence().span.over = Id::new(0)),
        ("only the planner", |rows| {
            rows.sequence().span.range = Range::Chunk { chunk: Id::new(0), length: Id::new(0) }
        }),
        ("a monoid is ill-formed", |rows| rows.kernel.monoids[Id::new(0)].combined[0] = rows.item),
        ("a grouping", |rows| rows.block().push(Statement::Group)),
    ];
    for (expected, damage) in cases {
        let mut rows = Rows::new();
        damage(&mut rows);
        let error = check(&rows.kernel).unwrap_err()[0].to_string();
        assert!(error.contains("malformed") && error.contains(expected), "{error} lacks {expected}");
    }
}

#[test]
fn a_tensor_is_read_before_the_loop_that_writes_it_and_not_after() {
    let mut kernel = Kernel::default();
    let (axis, dim) = (kernel.axis("N"), kernel.dims.push(Dim { name: "n".into() }));
    let [x, y, z] = ["x", "y", "z"].map(|name| kernel.param(name, Role::InOut, Dtype::F32, vec![axis]));
    let copies = [(x, y), (z, x)].map(|(from, to)| {
        let over = kernel.new_loop(axis, dim);
        let [from, access] = [from, to].map(|param| Access::quiet(param, [kernel.loops[over].coordinate]));
        let store = Statement::Store {
            access,
            value: kernel.load(from),
            location: Location::default(),
            schedule: None,
        };
        Statement::For { span: Span::whole(over), body: vec![store] }
    });
    kernel.body = copies.into();
    check(&kernel).unwrap();
    kernel.body.reverse();
    let errors = check(&kernel).unwrap_err();
    assert!(matches!(&*errors[0].problem, Problem::ReadsBack { tensor } if tensor == "x"), "{errors:?}");
}
