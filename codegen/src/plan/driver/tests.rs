use super::*;
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::pass::SharedBuffer;
use crate::plan::Planner;
use crate::tile::{Access, Op, Range, Statement, innermost, nested, store};

/// `y[n] = 3 * n`, for 64 steps.
fn triple() -> Call {
    let (mut call, mut scratch) =
        (Call::named("triple"), Scratch { buffers: Vec::new(), binding_bytes: u64::MAX });
    let axis = call.add_axis("N", 64);
    let y = scratch.tensor(&mut call, "y", Dtype::U32, &[axis], &mut SharedBuffer::default()).unwrap();
    let over = call.add_loop("n", axis);
    let storing = call.kernel.build(|build| {
        let n = build.coordinate(over);
        store(Access::quiet(y, [n.id]), (n * 3).id)
    });
    call.kernel.body = nested(&[over], vec![storing]);
    Call { buffers: scratch.buffers, ..call }
}

#[test]
fn a_strategy_that_breaks_a_rule_is_named() {
    type Fault = fn(&mut Call);
    let faults: [(Fault, &str); 6] = [
        (|call| call.kernel.body = innermost(&mut call.kernel.body).clone(), "used outside its loop"),
        (|call| call.kernel.params[Id::new(0)].ty = Dtype::F32.into(), "do not have its types"),
        (|call| call.kernel.values[Id::new(1)].op = Op::Cast(Id::new(2)), "comes before its operand"),
        (|call| call.extents[0] = 65, "`y` has the extents [65]"),
        (|call| call.operands[0].as_mut().unwrap().view.offset = 1, "its buffer has 64 elements"),
        (
            |call| {
                let chunk = call.add_loop("chunk", Id::new(0));
                let Statement::For { span, .. } = &mut call.kernel.body[0] else { unreachable!() };
                span.range = Range::Chunk { chunk, length: Id::new(0) };
            },
            "no loop over chunks",
        ),
    ];
    let settings = Settings { target: Target::PORTABLE, tuning: Tuning::default(), verifies: true };
    for (fault, words) in faults {
        // It hands on what it is given.
        let (strategy, mut call) = (Strategy { name: "careless", ..FITS }, triple());
        let (sound, scratch) = (triple(), Scratch { buffers: call.buffers.clone(), binding_bytes: u64::MAX });
        let mut driver = Driver { settings: &settings, aims: Aims::of(&sound), scratch, passes: Vec::new() };
        fault(&mut call);
        let part = Part { call, job: "", stage: Stage::Whole };
        let rewrite = (strategy.find)(&driver.rewriter(), &part).unwrap();
        let error = driver.apply(&strategy, rewrite, &part).unwrap_err().to_string();
        assert!(error.contains("the strategy \"careless\"") && error.contains(words), "{error}");
    }
}

#[test]
fn both_irs_are_printed() {
    let call = triple();
    assert_eq!(call.kernel.to_string(), "for n in N {\n    y[n] = n * 3\n}");
    let lane_ir = Planner::new(Target::PORTABLE).plan(&call).unwrap().dispatches[0].shader.lane_ir();
    for words in ["array y", "threads ", "return if ", " * 3\n"] {
        assert!(lane_ir.contains(words), "no {words:?} in\n{lane_ir}");
    }
}
