//! Evaluation, as far as the known values allow, and which operand an error is blamed on.

use alloc::format;
use alloc::vec;
use alloc::vec::Vec;

use super::lex::syntax_error;
use super::{Expr, ExprError, Function, Kind, Node, Step, Value, bodies, partial};
use crate::tiler::Operation;
use crate::{Layout, LayoutError, Nested};

/// An expression with everything worked out that does not depend on a run-time value.
#[derive(Clone, Debug)]
#[expect(
    clippy::large_enum_variant,
    reason = "few exist at once, and a box would hide the value from patterns"
)]
pub enum Staged {
    /// A value that is known now.
    Known(Value),
    /// The run-time value with this number, and whether it must be an integer.
    Input(usize, bool),
    /// A call that must wait for run time.
    Call(&'static Function, Vec<Staged>),
}

impl Staged {
    /// The value, if it is known.
    pub fn known(self) -> Option<Value> {
        if let Self::Known(value) = self { Some(value) } else { None }
    }

    /// The kind of the value. A run-time operand that need not be an integer is taken for a layout.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Known(value) => value.kind(),
            Self::Input(_, true) => Kind::Int,
            Self::Input(_, false) => Kind::Layout,
            Self::Call(function, operands) => {
                function.kind(&operands.iter().map(Self::kind).collect::<Vec<_>>())
            }
        }
    }

    /// The nesting and the numbers of `shape:stride`, if this is written so.
    pub fn as_literal(&self) -> Option<(Layout, Vec<[Staged; 2]>)> {
        partial::literal(self)
    }
}

type Observer<'a> = &'a mut dyn FnMut(Step<'_>);

fn stage_all(exprs: &[Expr], inputs: &[Staged], observe: Observer) -> Result<Vec<Staged>, ExprError> {
    exprs.iter().map(|expr| expr.stage_node(inputs, observe)).collect()
}

fn tile_of(threads: &Value, values: &Value) -> Result<Value, LayoutError> {
    Layout::try_from(threads.clone())?.thread_value_tile(&values.clone().try_into()?).map(Value::from)
}

impl Expr {
    /// Evaluates all that can be, and reports errors that hold whatever the run-time values are, provided that no
    /// run-time extent is 0. `$n` in the text is `inputs[n]`. A shape stays a shape.
    #[doc(hidden)]
    pub fn stage(&self, inputs: &[Staged]) -> Result<Staged, ExprError> {
        self.stage_node(inputs, &mut |_| {})
    }

    /// A value of the kind that the expression would give, to stand in for it after an error.
    #[doc(hidden)]
    pub fn stand_in(&self, inputs: &[Staged]) -> Value {
        let text = match self.kind(inputs) {
            _ if self.is_shape(self.kind(inputs)) => "1:0",
            Kind::Int => "1",
            Kind::Tuple | Kind::Steps => "(1)",
            Kind::Layout => "1:0",
            Kind::Offset => "0 o 1:0",
            Kind::Swizzle => "Sw<0,0,0>",
            Kind::Swizzled => "Sw<0,0,0> o 1:0",
            Kind::Composed => "Sw<1,0,1> o Sw<1,0,2> o 1:0",
            Kind::Coords => "identity(1)",
            Kind::Tiler => "<1>",
            Kind::Bool => "is_contiguous(1)",
            Kind::OneToOne => "one_to_one(1)",
        };
        text.parse().expect("each stand-in is valid")
    }

    fn kind(&self, inputs: &[Staged]) -> Kind {
        match &self.node {
            Node::Int(_) => Kind::Int,
            Node::Keep => Kind::Tuple,
            Node::Input(input) => inputs.get(*input).map_or(Kind::Layout, Staged::kind),
            Node::Call(function, operands) => {
                function.kind(&operands.iter().map(|operand| operand.kind(inputs)).collect::<Vec<_>>())
            }
        }
    }

    /// Whether the expression, which gives this kind, is only a shape.
    fn is_shape(&self, kind: Kind) -> bool {
        match &self.node {
            Node::Int(_) => true,
            Node::Call(function, _) if function.name() != "()" => false,
            _ => kind == Kind::Tuple,
        }
    }

    /// Turns the value of an expression that is only a shape into its column-major layout.
    #[doc(hidden)]
    pub fn complete(&self, staged: Staged) -> Result<Staged, ExprError> {
        match Function::find("column_major") {
            Some(function) if self.is_shape(staged.kind()) => self.apply(function, vec![staged], &mut |_| {}),
            _ => Ok(staged),
        }
    }

    pub(super) fn stage_node(&self, inputs: &[Staged], observe: Observer) -> Result<Staged, ExprError> {
        match &self.node {
            Node::Int(value) => Ok(Staged::Known((*value).into())),
            Node::Keep => Ok(Staged::Known(Value::Slice(Nested::One(None)))),
            Node::Input(input) => inputs
                .get(*input)
                .cloned()
                .ok_or_else(|| syntax_error(self.span.clone(), format!("`${input}` has no value here"))),
            Node::Call(function, operands)
                if let ("partition", [layout, owners, thread]) = (function.name(), &operands[..])
                    && let Node::Call(inner, parts) = &owners.node
                    && inner.name() == "thread_value" =>
            {
                // The tile follows from the operands of `thread_value`, and is lost in its result.
                let layout = layout.stage_node(inputs, observe)?;
                let parts = stage_all(parts, inputs, observe)?;
                let thread_value = owners.apply(inner, parts.clone(), observe)?;
                let thread = thread.stage_node(inputs, observe)?;
                if let [Staged::Known(threads), Staged::Known(values)] = &parts[..] {
                    let tile = tile_of(threads, values).map_err(|error| owners.error(error))?;
                    return self.apply(
                        function,
                        vec![layout, thread_value, thread, Staged::Known(tile)],
                        observe,
                    );
                }
                let both = Function::find("partition∘thread_value").expect("it is in the table");
                Ok(Staged::Call(both, [layout].into_iter().chain(parts).chain([thread]).collect()))
            }
            Node::Call(function, operands) => {
                let staged = stage_all(operands, inputs, observe)?;
                let function = match (function.name(), &staged[..]) {
                    // Only the run can tell whether this is a number or a layout.
                    (_, [Staged::Input(_, false), ..]) => function,
                    ("∘", [left, right]) => bodies::after(left.kind(), right.kind()),
                    _ => function,
                };
                self.apply(function, staged, observe)
            }
        }
    }

    fn apply(
        &self,
        function: &'static Function,
        operands: Vec<Staged>,
        observe: Observer,
    ) -> Result<Staged, ExprError> {
        let blame = |error| self.at_fault(&error).error(error);
        if !operands.iter().all(|operand| matches!(operand, Staged::Known(_))) {
            partial::check(function, &operands)
                .map_err(|error| ExprError { is_sampled: true, ..blame(error) })?;
            return Ok(Staged::Call(function, operands));
        }

        let values: Vec<Value> = operands.into_iter().filter_map(Staged::known).collect();
        let result = function.call(&values);
        if !function.is_operator() {
            observe(Step { function, operands: &values, result: result.as_ref() });
        }
        result.map(Staged::Known).map_err(blame)
    }

    /// The part of this call that an error is about.
    fn at_fault(&self, error: &LayoutError) -> &Expr {
        let Node::Call(function, operands) = &self.node else { return self };
        let tiler = if function.name() == "partition" && operands.len() == 4 { 3 } else { 1 };
        let position = match error {
            LayoutError::NegativeExtent { extent } => return self.find_number(*extent).unwrap_or(self),
            // The layout may hold the same number as its pointer.
            LayoutError::InvalidArgument { .. } if function.name() == "[]" => 1,
            LayoutError::InvalidArgument { value, .. } => {
                return operands.iter().rev().find_map(|operand| operand.find_number(*value)).unwrap_or(self);
            }
            LayoutError::Tiling(tiling) => {
                let in_block = tiling.operation == Operation::Product
                    && matches!(tiling.cause, LayoutError::NoComplement { .. });
                return if in_block { &operands[0] } else { operands[tiler].mode(&tiling.mode) };
            }
            LayoutError::Overflow { .. } | LayoutError::Limit { .. } => return self,
            LayoutError::WrongOperand { position, .. } => *position,
            LayoutError::NoSuchOffset { layout, .. } if function.name() == "thread_value" => {
                return operands
                    .iter()
                    .find(|operand| operand.evaluate() == Ok(Value::Layout(*layout.clone())))
                    .unwrap_or(self);
            }
            // A divide of a run-time layout has only its tile to refuse.
            LayoutError::NoComplement { .. } if function.is_divide() || tiler == 3 => tiler,
            LayoutError::NoComplement { .. }
            | LayoutError::NoLeftInverse { .. }
            | LayoutError::Recast { .. }
            | LayoutError::NotAVector { .. } => 0,
            LayoutError::Composition(_)
            | LayoutError::Undecided { .. }
            | LayoutError::NotByMode { .. }
            | LayoutError::UnknownTile { .. } => 1,
            LayoutError::OutsideTile { .. } | LayoutError::Incompatible { role: "tiler", .. } => tiler,
            LayoutError::IndexOutOfRange { .. } if function.name() == "partition" => 2,
            _ => operands.len().saturating_sub(1),
        };
        operands.get(position).unwrap_or(self)
    }

    /// The first place where this number is written.
    fn find_number(&self, number: i64) -> Option<&Expr> {
        match &self.node {
            Node::Int(value) if *value == number => Some(self),
            Node::Call(_, operands) => operands.iter().find_map(|operand| operand.find_number(number)),
            _ => None,
        }
    }

    /// Follows a path into a tiler, as far as it is written out.
    fn mode(&self, path: &[usize]) -> &Expr {
        match (&self.node, path) {
            (Node::Call(function, modes), [first, rest @ ..]) if matches!(function.name(), "<>" | "()") => {
                modes.get(*first).map_or(self, |mode| mode.mode(rest))
            }
            _ => self,
        }
    }
}
