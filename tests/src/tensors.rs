//! Short ways to make tensors and judge errors.

use cosize::{Gpu, Item, Tensor};

/// A vector of these elements.
pub fn vector<T: Item>(gpu: &Gpu, data: &[T]) -> Tensor<T> {
    Tensor::from_slice(gpu, data, &[data.len()]).expect("a vector fits its data")
}

/// A row-major tensor whose elements are made from their numbers.
pub fn tabulate<T: Item>(gpu: &Gpu, shape: &[usize], element: impl FnMut(usize) -> T) -> Tensor<T> {
    let data: Vec<T> = (0..shape.iter().product()).map(element).collect();
    Tensor::from_slice(gpu, &data, shape).expect("the data fits the shape")
}

/// Asserts that something was refused with a message that holds each of `words`, and gives the error.
#[track_caller]
pub fn refused<T>(result: cosize::Result<T>, words: &[&str]) -> cosize::Error {
    let Err(error) = result else { panic!("expected an error with {words:?}") };
    let message = error.to_string();
    assert!(words.iter().all(|word| message.contains(word)), "expected {words:?} in: {message}");
    error
}
