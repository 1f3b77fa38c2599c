//! Prints cooperative matrices, in wgpu's extension of WGSL.

use super::{Printer, Verb};
use crate::arena::Id;
use crate::lane::{Block, Matrix, MatrixOp, MatrixRole};

fn type_of(Matrix { role, side }: Matrix) -> String {
    let parameters = match role {
        MatrixRole::Left => "f16, A",
        MatrixRole::Right => "f16, B",
        MatrixRole::Total => "f32, C",
    };
    format!("coop_mat{side}x{side}<{parameters}>")
}

impl Printer<'_> {
    /// A matrix has no constructor, and a variable that is declared in a loop is not zeroed at each turn. So totals start
    /// as copies of this one.
    pub(super) fn declare_zero_matrix(&mut self) {
        if let Some((_, &total)) = self.program.matrices.iter().find(|(_, own)| own.role == MatrixRole::Total)
        {
            self.zero_matrix = self.namer.fresh("zero_matrix");
            self.out += &format!("    var {}: {};\n", self.zero_matrix, type_of(total));
        }
    }

    fn name_matrix(&mut self, matrix: Id<Matrix>) -> String {
        let wish = format!("{:?}", self.program.matrices[matrix].role).to_lowercase();
        self.matrices[matrix.index()] = self.namer.fresh(&wish);
        self.matrices[matrix.index()].clone()
    }

    /// The ending of the function's name, and its last arguments.
    fn place(&self, Block { first, pitch, is_row_major }: Block) -> (&'static str, String) {
        (
            if is_row_major { "T" } else { "" },
            format!("&{}, {pitch}u", self.access(Verb::Load, first, None, "")),
        )
    }

    pub(super) fn on_matrices(&mut self, op: MatrixOp) {
        let text = match op {
            MatrixOp::Clear(total) => format!("var {} = {}", self.name_matrix(total), self.zero_matrix),
            MatrixOp::Load(matrix, block) => {
                let ((order, place), ty) = (self.place(block), type_of(self.program.matrices[matrix]));
                format!("let {} = coopLoad{order}<{ty}>({place})", self.name_matrix(matrix))
            }
            MatrixOp::MultiplyAdd { total, left, right } => {
                let [total, left, right] = [total, left, right].map(|own| &self.matrices[own.index()]);
                format!("{total} = coopMultiplyAdd({left}, {right}, {total})")
            }
            MatrixOp::Store(total, block) => {
                let (order, place) = self.place(block);
                format!("coopStore{order}({}, {place})", self.matrices[total.index()])
            }
        };
        self.line(format_args!("{text};"));
    }
}
