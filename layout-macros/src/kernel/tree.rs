//! Tuples, arrays and structs, which exist only until the IR is built.

use std::rc::Rc;

use cosize_codegen::arena::Id;
use cosize_codegen::tile::Axis;

use super::definition::Definition;

/// A value, or a type, made of scalars.
#[derive(Clone)]
pub enum Tree<T> {
    Leaf(T),
    Group(Shape, Rc<[Tree<T>]>),
}

#[derive(Clone)]
pub enum Shape {
    Tuple,
    Array,
    /// Its fields, in the order of their declaration.
    Struct(Rc<Definition>),
    /// Its start and its end, which may be positions on an axis.
    Range {
        inclusive: bool,
        axis: Option<Id<Axis>>,
    },
}

impl PartialEq for Shape {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Struct(a), Self::Struct(b)) => a.id == b.id,
            (Self::Range { inclusive, axis }, Self::Range { inclusive: other, axis: theirs }) => {
                (inclusive, axis) == (other, theirs)
            }
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

impl<T: Copy> Tree<T> {
    pub fn unit() -> Self {
        Self::Group(Shape::Tuple, Rc::new([]))
    }

    pub fn is_unit(&self) -> bool {
        matches!(self, Self::Group(Shape::Tuple, parts) if parts.is_empty())
    }

    /// Counts groups as well as leaves.
    pub fn size(&self) -> usize {
        match self {
            Self::Leaf(_) => 1,
            Self::Group(_, parts) => 1 + parts.iter().map(Self::size).sum::<usize>(),
        }
    }

    pub fn leaves(&self) -> Vec<T> {
        let mut leaves = Vec::new();
        self.map(&mut |leaf| leaves.push(leaf));
        leaves
    }

    /// What follows a name to reach each leaf, as in `.eye[2]`.
    pub fn paths(&self) -> Vec<String> {
        let Self::Group(shape, parts) = self else { return vec![String::new()] };
        let paths = parts.iter().enumerate().flat_map(|(at, part)| {
            let step = match shape {
                Shape::Array => format!("[{at}]"),
                Shape::Struct(definition) => format!(".{}", definition.member(at)),
                _ => format!(".{at}"),
            };
            part.paths().into_iter().map(move |rest| format!("{step}{rest}"))
        });
        paths.collect()
    }

    pub fn map<U>(&self, convert: &mut impl FnMut(T) -> U) -> Tree<U> {
        match self {
            Self::Leaf(leaf) => Tree::Leaf(convert(*leaf)),
            Self::Group(shape, parts) => {
                Tree::Group(shape.clone(), parts.iter().map(|part| part.map(convert)).collect())
            }
        }
    }

    /// This shape with other leaves, of which there must be enough.
    pub fn refill<U>(&self, leaves: impl IntoIterator<Item = U>) -> Tree<U> {
        let mut leaves = leaves.into_iter();
        self.map(&mut |_| leaves.next().expect("one leaf for each"))
    }

    pub fn is_congruent<U>(&self, other: &Tree<U>) -> bool {
        match (self, other) {
            (Self::Leaf(_), Tree::Leaf(_)) => true,
            (Self::Group(a, ours), Tree::Group(b, theirs)) => {
                a == b
                    && ours.len() == theirs.len()
                    && ours.iter().zip(theirs.iter()).all(|(a, b)| a.is_congruent(b))
            }
            _ => false,
        }
    }

    pub fn any_shape(&self, test: &impl Fn(&Shape) -> bool) -> bool {
        matches!(self, Self::Group(shape, parts) if test(shape) || parts.iter().any(|part| part.any_shape(test)))
    }

    pub fn has_struct(&self) -> bool {
        self.any_shape(&|shape| matches!(shape, Shape::Struct(_)))
    }

    /// As Rust writes a type.
    pub fn describe(&self, leaf: &impl Fn(T) -> String) -> String {
        let (shape, parts) = match self {
            Self::Leaf(own) => return leaf(*own),
            Self::Group(shape, parts) => (shape, parts),
        };
        let list = || parts.iter().map(|part| part.describe(leaf)).collect::<Vec<_>>().join(", ");
        match shape {
            Shape::Tuple if parts.len() == 1 => format!("({},)", list()),
            Shape::Tuple => format!("({})", list()),
            Shape::Array => format!(
                "[{}; {}]",
                parts.first().map_or("_".into(), |first| first.describe(leaf)),
                parts.len()
            ),
            Shape::Range { axis: Some(_), .. } => "Segment".into(),
            Shape::Range { inclusive, .. } => {
                format!("Range{}<{}>", if *inclusive { "Inclusive" } else { "" }, parts[0].describe(leaf))
            }
            Shape::Struct(definition) if definition.is_generic() => {
                format!("{} {{ {} }}", definition.name(), list())
            }
            Shape::Struct(definition) => definition.name(),
        }
    }
}
