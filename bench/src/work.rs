//! The work of the built-in ops. The peers read these types as JSON.

use serde::{Deserialize, Serialize};

/// An operation and its sizes. Tensors are row-major, and a `width` of 1 makes them vectors.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Work {
    /// Copies the input with its axes in this order.
    Permute {
        shape: Vec<usize>,
        axes: Vec<usize>,
    },
    Sum {
        shape: Vec<usize>,
        axis: usize,
    },
    Argmax {
        length: usize,
    },
    /// Takes `count` of a table's `rows`.
    Gather {
        rows: usize,
        width: usize,
        count: usize,
    },
    /// Sums `size` of a table's `rows` into each of `bags`.
    Bag {
        rows: usize,
        width: usize,
        bags: usize,
        size: usize,
    },
    /// Adds `count` updates to a table's `rows`.
    Scatter {
        rows: usize,
        width: usize,
        count: usize,
        unordered: bool,
    },
    /// Takes `count` rows from a table of `sources`, scales each, and adds it to another table's `rows`.
    Propagate {
        sources: usize,
        rows: usize,
        width: usize,
        count: usize,
    },
    Softmax {
        rows: usize,
        width: usize,
    },
    /// Adds a short vector to itself, in batches of `launches`.
    Double {
        length: usize,
        launches: u32,
    },
}

/// How the i32 indices are drawn.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Distribution {
    Uniform,
    /// With exponent 1, and the popular positions spread over the axis.
    Zipf,
    Equal,
    /// Rising, in runs of equal length.
    Sorted,
}

fn table(rows: usize, width: usize) -> Vec<usize> {
    if width == 1 { vec![rows] } else { vec![rows, width] }
}

pub fn elements(shape: &[usize]) -> usize {
    shape.iter().product()
}

pub fn extents(shape: &[usize]) -> String {
    let extent = |&extent: &usize| match extent.is_power_of_two() && extent >= 1 << 16 {
        true => format!("2^{}", extent.ilog2()),
        false => extent.to_string(),
    };
    shape.iter().map(extent).collect::<Vec<_>>().join(" x ")
}

impl Work {
    pub fn input(&self) -> Vec<usize> {
        match *self {
            Self::Permute { ref shape, .. } | Self::Sum { ref shape, .. } => shape.clone(),
            Self::Argmax { length } | Self::Double { length, .. } => vec![length],
            Self::Gather { rows, width, .. }
            | Self::Bag { rows, width, .. }
            | Self::Softmax { rows, width }
            | Self::Scatter { count: rows, width, .. }
            | Self::Propagate { sources: rows, width, .. } => table(rows, width),
        }
    }

    pub fn output(&self) -> Vec<usize> {
        match *self {
            Self::Permute { ref shape, ref axes } => axes.iter().map(|&axis| shape[axis]).collect(),
            Self::Sum { ref shape, axis } => [&shape[..axis], &shape[axis + 1..]].concat(),
            Self::Argmax { .. } => Vec::new(),
            Self::Softmax { .. } | Self::Double { .. } => self.input(),
            Self::Gather { count: rows, width, .. }
            | Self::Bag { bags: rows, width, .. }
            | Self::Scatter { rows, width, .. }
            | Self::Propagate { rows, width, .. } => table(rows, width),
        }
    }

    pub fn index_count(&self) -> usize {
        match *self {
            Self::Gather { count, .. } | Self::Scatter { count, .. } | Self::Propagate { count, .. } => count,
            Self::Bag { bags, size, .. } => bags * size,
            _ => 0,
        }
    }

    /// The launches in a batch, where the work sets them.
    pub fn fixed_launches(&self) -> Option<u32> {
        if let Self::Double { launches, .. } = *self { Some(launches) } else { None }
    }

    /// The elements that must be read or written, and the indices that must be read.
    pub fn traffic(&self) -> (usize, usize) {
        let (count, output) = (self.index_count(), elements(&self.output()));
        match *self {
            Self::Gather { width, .. } | Self::Bag { width, .. } => (count * width + output, count),
            Self::Scatter { rows, width, .. } => ((count + 2 * rows.min(count)) * width, count),
            Self::Propagate { rows, width, .. } => ((count + 2 * rows.min(count)) * width + count, 2 * count),
            _ => (elements(&self.input()) + output, 0),
        }
    }

    pub fn title(&self) -> String {
        let (input, output) = (extents(&self.input()), extents(&self.output()));
        let count = extents(&[self.index_count()]);
        match self {
            Self::Permute { axes, .. } if axes.is_sorted() => format!("copy {input}"),
            Self::Permute { axes, .. } if axes.len() == 2 => format!("transpose {input}"),
            Self::Permute { axes, .. } => format!("permute {input} by {axes:?}"),
            Self::Sum { shape, .. } if shape.len() == 1 => format!("sum {input}"),
            Self::Sum { axis, .. } => format!("sum axis {axis} of {input}"),
            Self::Argmax { .. } => format!("argmax {input}"),
            Self::Gather { .. } => format!("gather {count} from {input}"),
            Self::Bag { bags, size, .. } => format!("{} bags of {size} from {input}", extents(&[*bags])),
            Self::Scatter { unordered: false, .. } => format!("scatter-add {count} into {output}"),
            Self::Scatter { .. } => format!("scatter-add {count} into {output}, unordered"),
            Self::Propagate { .. } => format!("gather, scale, scatter-add {count} into {output}"),
            Self::Softmax { .. } => format!("softmax rows of {input}"),
            Self::Double { launches, .. } => format!("each of {launches} launches on {input}"),
        }
    }
}
