//! The ways to combine many values into one, and the types that each takes.

use cosize_codegen::dtype::Dtype;
use cosize_codegen::scalar::Scalar;

use crate::Result;
use crate::error::require;

/// How values are combined. The work is done in the [`Acc`](crate::Element::Acc) of the output's type, and is
/// rounded once. Integers wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// The sum, 0 of nothing. Into bools it is or.
    Sum,
    /// The product, 1 of nothing. Into bools it is and.
    Product,
    /// The least, where NaN wins and -0 is below +0. Of nothing, infinity or the type's greatest value.
    Min,
    /// The greatest, where NaN wins and +0 is above -0. Of nothing, minus infinity or the type's least value.
    Max,
    /// Bitwise and, of integers or bools.
    And,
    /// Bitwise or, of integers or bools.
    Or,
    /// The mean, NaN of nothing. The output is a float.
    Mean,
    /// Whether no value is zero. The output may have any type.
    All,
    /// Whether some value is not zero. The output may have any type.
    Any,
    /// The sum of the absolute values.
    L1,
    /// The square root of the sum of the squares. The output is a float.
    L2,
    /// The sum of the squares.
    SumOfSquares,
    /// The log of the sum of the exponentials, without overflow. Minus infinity of nothing. The output is a float.
    LogSumExp,
    /// The sum of the squared distances from the mean, over `n - correction`. The output is a float.
    Variance {
        /// 0 for a population, and 1 for an unbiased estimate from a sample.
        correction: u32,
    },
}

impl Reduction {
    /// The variance of a population.
    pub const VARIANCE: Self = Self::Variance { correction: 0 };

    /// Refuses types for which this has no meaning, or that would lose part of the input.
    pub(super) fn check(self, operation: &'static str, input: Dtype, output: Dtype) -> Result<()> {
        let (fits, kind) = match self {
            Self::All | Self::Any => return Ok(()),
            Self::Sum | Self::Product | Self::Min | Self::Max => (true, ""),
            Self::And | Self::Or => (!output.is_float(), "integers or bools"),
            Self::L1 | Self::SumOfSquares => (output != Dtype::Bool, "numbers"),
            Self::Mean | Self::L2 | Self::LogSumExp | Self::Variance { .. } => (output.is_float(), "floats"),
        };
        require!(fits, operation, "{self:?} gives {kind}, but the output is {output}");
        let wide_enough = match (input.is_float(), output.is_float()) {
            (false, true) => true,
            (true, false) => false,
            _ if input == output || input == Dtype::Bool => true,
            _ => output.bits() > input.bits() && (output.is_signed() || !input.is_signed()),
        };
        require!(
            wide_enough,
            operation,
            "the output, {output}, cannot hold every value of the input, {input}; cast afterwards"
        );
        Ok(())
    }

    /// What the kernels take off the count.
    pub(super) fn correction(self) -> u32 {
        if let Self::Variance { correction } = self { correction } else { 0 }
    }
}

/// Which of several equal extremes an argmin or argmax gives. A NaN is the extreme, and -0 equals +0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Ties {
    /// The lowest position.
    #[default]
    First,
    /// The highest position.
    Last,
}

impl Ties {
    /// The kernels keep the lowest of the positions xor this.
    pub(super) fn mask(self) -> u32 {
        if self == Self::Last { u32::MAX } else { 0 }
    }
}

/// Refuses an integer type that cannot hold every position on an axis.
pub(super) fn check_positions(operation: &'static str, extent: usize, output: Dtype) -> Result<()> {
    let fits = output.is_float() || extent as i128 - 1 <= Scalar::highest(output).int();
    require!(fits, operation, "the positions on an axis of extent {extent} do not fit {output}");
    Ok(())
}
