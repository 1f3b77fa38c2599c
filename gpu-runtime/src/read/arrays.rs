//! Host data as `ndarray` arrays.

use ndarray::{ArrayD, ArrayRef, Dimension};

use crate::element::Element;
use crate::error::{Error, Result, invalid, require};
use crate::gpu::Gpu;
use crate::tensor::Tensor;

/// These need the feature `ndarray`.
impl<T: Element> Tensor<T> {
    /// A row-major tensor with the shape and the elements of an array or a view, whatever its strides.
    ///
    /// ```
    /// use cosize::ndarray::{array, s};
    /// use cosize::{Gpu, Tensor};
    /// let array = array![[1, 2, 3], [4, 5, 6]];
    /// let x = Tensor::from_ndarray(&Gpu::new()?, &array.slice(s![.., ..;-2]))?;
    /// assert_eq!(x.to_ndarray()?, array![[3, 1], [6, 4]].into_dyn());
    /// # Ok::<(), cosize::Error>(())
    /// ```
    pub fn from_ndarray<D: Dimension>(gpu: &Gpu, array: &ArrayRef<T, D>) -> Result<Self> {
        if let Some(elements) = array.as_slice() {
            return Self::from_slice(gpu, elements, array.shape());
        }
        // A broadcast view can stand for more than the host holds.
        let mut elements = Vec::new();
        elements.try_reserve_exact(array.len()).map_err(|_| Error::OutOfMemory {
            doing: format!("packing an array of shape {:?} on the host", array.shape()),
        })?;
        array.iter().for_each(|&element| elements.push(element));
        Self::from_slice(gpu, &elements, array.shape())
    }

    /// [`Tensor::to_vec`], as a row-major array of this shape.
    pub fn to_ndarray(&self) -> Result<ArrayD<T>> {
        self.any.owner.may_block("to_ndarray", "to_vec_async")?;
        ArrayD::from_shape_vec(self.shape(), self.to_vec()?)
            .map_err(|error| invalid!("to_ndarray", "no array has shape {:?} ({error})", self.shape()))
    }

    /// Reads the elements back into an array or a view of this shape, whatever its strides.
    pub fn copy_to_ndarray<D: Dimension>(&self, array: &mut ArrayRef<T, D>) -> Result<()> {
        require!(
            self.shape() == array.shape(),
            "copy_to_ndarray",
            "the tensor has shape {:?}, but the array has {:?}",
            self.shape(),
            array.shape()
        );
        array.assign(&self.to_ndarray()?);
        Ok(())
    }
}
