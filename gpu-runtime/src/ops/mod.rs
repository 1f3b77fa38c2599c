//! Ready-made kernels, written with [`kernel`](crate::kernel) around one built-in sort.
//!
//! Each op takes the device, its inputs, what to do, and last the tensor that it writes. Any of the tensors may
//! be any view. An op checks shapes and types before it writes anything, and allocates no result for you.
//! The exceptions are [`group_by`], which returns its groups, and the forms in [`new`].
//!
//! ```
//! use cosize::ops::{self, Reduction};
//! use cosize::{Gpu, Tensor};
//! let gpu = Gpu::new()?;
//! let updates = Tensor::from_slice(&gpu, &[1.0_f32, 2.0, 4.0], &[3])?;
//! let indices = Tensor::from_slice(&gpu, &[1, 0, 1], &[3])?;
//! let mut bins = Tensor::zeros(&gpu, &[2])?;
//! ops::scatter(&gpu, &updates, &indices, 0, Reduction::Sum, &mut bins)?;
//! assert_eq!(bins.to_vec()?, [2.0, 5.0]);
//! # Ok::<(), cosize::Error>(())
//! ```

mod attention;
mod compact;
mod copy;
mod gather;
mod indexing;
mod kernels;
mod keys;
mod matmul;
pub mod new;
mod order;
mod reduce;
mod reduction;
mod reshape;
mod runs;
mod scan;
mod scatter;
mod search;
mod segment;
mod sort;
mod top_k;

pub use attention::{Attention, attention};
pub use compact::{compact, nonzero};
pub(crate) use copy::copy_any;
pub use copy::{cast, copy, fill, iota};
pub use gather::{Gather, gather, gather_elements, gather_nd};
pub use keys::group_by;
pub use matmul::matmul;
pub use order::Order;
pub use reduce::{argmax, argmin, reduce, softmax};
pub use reduction::{Reduction, Ties};
pub use runs::{Runs, runs, unique};
pub use scan::{Scan, scan};
pub use scatter::{Scatter, scatter, scatter_argmax, scatter_argmin, scatter_elements, scatter_nd};
pub use search::{Side, search_sorted};
pub use segment::{Bag, embedding_bag, segment_ids, segment_reduce, segment_scan, segment_softmax};
pub use sort::{Sort, argsort, sort, sort_pairs};
pub use top_k::top_k;
