//! Prints lane IR as WGSL. Nothing else in the crate builds shader text.

mod expression;
mod matrix;
mod memory;
mod names;

use std::fmt::Write;

use crate::arena::Id;
use crate::lane::{Element, Expr, Function, Input, Instruction, Program, Register, Variable, has_literal};
use crate::target::Target;
use expression::Text;
use memory::Verb;
use names::Namer;

/// An expression is given a line of its own once it is this long, so that people can read the shader.
const LONGEST_INLINE: usize = 72;

/// The source of `program`, under a comment of the `heading` lines.
pub fn print(program: &Program, heading: &[&str], target: &Target) -> String {
    let mut namer = Namer::default();
    let mut printer = Printer {
        program,
        out: String::new(),
        arrays: program.arrays.iter().map(|(_, array)| namer.fresh(&array.name)).collect(),
        uniforms: program.uniforms.iter().map(|(_, name)| namer.fresh(name)).collect(),
        functions: program.functions.iter().map(|(_, function)| namer.fresh(function.name)).collect(),
        variables: vec![None; program.variables.len()],
        matrices: vec![String::new(); program.matrices.len()],
        zero_matrix: String::new(),
        registers: vec![None; program.registers.len()],
        uses: vec![Uses::default(); program.registers.len()],
        namer,
        depth: 0,
        has_read_uniforms: false,
    };
    printer.count_uses(&program.body, 0);
    for line in heading {
        printer.line(format_args!("// {}", names::comment(line)));
    }
    printer.declarations(target);
    program.functions.ids().for_each(|function| printer.function(function));
    printer.entry_point();
    printer.out
}

struct Printer<'a> {
    program: &'a Program,
    out: String,
    namer: Namer,
    arrays: Vec<String>,
    uniforms: Vec<String>,
    functions: Vec<String>,
    variables: Vec<Option<String>>,
    matrices: Vec<String>,
    zero_matrix: String,
    registers: Vec<Option<Text>>,
    uses: Vec<Uses>,
    depth: usize,
    has_read_uniforms: bool,
}

#[derive(Clone, Copy, Default)]
struct Uses {
    count: u32,
    /// How many loops enclose the last use.
    loops: u32,
}

impl Printer<'_> {
    fn line(&mut self, text: std::fmt::Arguments<'_>) {
        self.out.extend(std::iter::repeat_n("    ", self.depth));
        writeln!(self.out, "{text}").expect("a string takes any text");
    }

    fn count_uses(&mut self, body: &[Instruction], loops: u32) {
        for instruction in body {
            for operand in instruction.operands(self.program) {
                let uses = &mut self.uses[operand.index()];
                *uses = Uses { count: uses.count + 1, loops };
            }
            self.count_uses(
                instruction.body(),
                loops + u32::from(matches!(instruction, Instruction::Loop { .. })),
            );
        }
    }

    fn reads(&self, input: Input) -> bool {
        // An input has no operands, so it is defined in the outermost block.
        let defines =
            |id: &Id<Register>| matches!(self.program.registers[*id].expr, Expr::Input(own) if own == input);
        self.program
            .body
            .iter()
            .any(|instruction| matches!(instruction, Instruction::Define(id) if defines(id)))
    }

    fn declarations(&mut self, target: &Target) {
        if target.browser && self.reads(Input::ThreadBySubgroup) {
            self.out += "enable subgroups;\n";
        }
        if self.program.uses_f64() {
            self.out += "enable wgpu_f64;\n";
        }
        if !self.program.matrices.is_empty() {
            self.out += "enable f16;\nenable wgpu_cooperative_matrix;\n";
        }
        if !self.uniforms.is_empty() {
            self.out += "\nstruct Launch {\n";
            for (name, (uniform, _)) in self.uniforms.iter().zip(&self.program.uniforms) {
                self.out += &format!("    {name}: {},\n", uniform.dtype());
            }
            self.out += "}\n\n@group(1) @binding(0) var<uniform> launch: Launch;\n";
        }
        self.declare_arrays();
    }

    fn function(&mut self, id: Id<Function>) {
        let Function { parameters, body, result, .. } = &self.program.functions[id];
        if body.is_empty() {
            return;
        }
        self.count_uses(body, 0);
        self.uses[result.index()].count += 1;
        let registers = &self.program.registers;
        let parameters: Vec<_> =
            parameters.iter().map(|&own| format!("{}: {}", self.bind(own), registers[own].dtype)).collect();
        let (name, gives) = (&self.functions[id.index()], registers[*result].dtype);
        self.out += &format!("\nfn {name}({}) -> {gives} {{\n", parameters.join(", "));
        self.depth += 1;
        body.iter().for_each(|instruction| self.instruction(instruction, 0));
        self.depth -= 1;
        self.out += &format!("    return {};\n}}\n", self.whole(*result));
    }

    fn entry_point(&mut self) {
        self.out += &format!("\n@compute @workgroup_size({})\nfn main(\n", self.program.threads);
        for input in [Input::Workgroup, Input::Thread, Input::ThreadBySubgroup] {
            if self.reads(input) {
                for (builtin, ty) in expression::input(input).1 {
                    self.out += &format!("    @builtin({builtin}) {builtin}: {ty},\n");
                }
            }
        }
        self.out += ") {\n";
        // Drivers take longer to compile a shader that reads them at each use.
        self.out.extend(self.uniforms.iter().map(|name| format!("    let {name} = launch.{name};\n")));
        self.has_read_uniforms = true;
        self.declare_zero_matrix();
        self.block(&self.program.body, 0);
    }

    /// Prints the inside of a block, and its closing brace.
    fn block(&mut self, body: &[Instruction], loops: u32) {
        self.depth += 1;
        for instruction in body {
            self.instruction(instruction, loops);
        }
        self.depth -= 1;
        self.line(format_args!("}}"));
    }

    fn instruction(&mut self, instruction: &Instruction, loops: u32) {
        match instruction {
            Instruction::Define(register) => self.define(*register, loops),
            Instruction::Set(variable, value) => self.set(*variable, *value),
            Instruction::Store { cell, values, .. } => {
                let value = values.iter().map(|&value| self.whole(value)).collect::<Vec<_>>().join(", ");
                let value = if values.len() == 1 { value } else { format!("vec{}({value})", values.len()) };
                let is_halves = self.program.arrays[cell.array].element == Element::HALVES;
                let value = if is_halves { format!("bitcast<vec4<f16>>({value})") } else { value };
                let statement = self.access(Verb::Store, *cell, None, &value);
                self.line(format_args!("{statement};"));
            }
            Instruction::Matrix(op) => self.on_matrices(*op),
            Instruction::Phase(_) => unreachable!("barriers have replaced the phases"),
            Instruction::Barrier { storage: false } => self.line(format_args!("workgroupBarrier();")),
            Instruction::Barrier { storage: true } => self.line(format_args!("storageBarrier();")),
            Instruction::If { condition, body } => {
                let condition = self.whole(*condition).to_owned();
                self.line(format_args!("if {condition} {{"));
                self.block(body, loops);
            }
            Instruction::Loop { counter, count, body } => {
                let (turn, count) = (self.bind(*counter), self.operand(*count).into_owned());
                self.line(format_args!("for (var {turn} = 0u; {turn} < {count}; {turn}++) {{"));
                self.block(body, loops + 1);
            }
            Instruction::ReturnIf(condition) | Instruction::BreakIf(condition) => {
                let verb = if matches!(instruction, Instruction::BreakIf(_)) { "break" } else { "return" };
                match &*self.whole(*condition).to_owned() {
                    "true" => self.line(format_args!("{verb};")),
                    condition => self.line(format_args!("if {condition} {{ {verb}; }}")),
                }
            }
        }
    }

    fn bind(&mut self, id: Id<Register>) -> String {
        let name = self.namer.fresh(self.program.registers[id].name.as_deref().unwrap_or("v"));
        self.registers[id.index()] = Some(Text::atom(name.clone()));
        name
    }

    fn define(&mut self, id: Id<Register>, loops: u32) {
        let (register, uses) = (&self.program.registers[id], self.uses[id.index()]);
        let text = self.expression(register);
        let inline = match register.expr {
            Expr::Constant(value) => has_literal(value) || uses.count == 1,
            Expr::Uniform(_) | Expr::Lane(..) => true,
            Expr::Load { .. }
            | Expr::UniformLoad(_)
            | Expr::Shuffle { .. }
            | Expr::FromLane { .. }
            | Expr::Ballot(_)
            | Expr::Atomic { .. }
            | Expr::Get(_) => false,
            _ => {
                register.name.is_none()
                    && uses.count == 1
                    && uses.loops == loops
                    && text.code.len() < LONGEST_INLINE
            }
        };
        if inline {
            self.registers[id.index()] = Some(text);
        } else if uses.count == 0 {
            self.line(format_args!("_ = {};", text.code));
        } else {
            let name = self.bind(id);
            self.line(format_args!("let {name} = {};", text.code));
        }
    }

    fn set(&mut self, variable: Id<Variable>, value: Id<Register>) {
        let declaration = if self.variables[variable.index()].is_none() { "var " } else { "" };
        let wish = &self.program.variables[variable].name;
        let name = self.variables[variable.index()].get_or_insert_with(|| self.namer.fresh(wish)).clone();
        let value = self.whole(value).to_owned();
        self.line(format_args!("{declaration}{name} = {value};"));
    }
}
