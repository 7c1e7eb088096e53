//! A model's tensors, each checked against the size that its config gives.

use half::{bf16, f16};
use ndarray::{Array1, Array2};
use safetensors::{Dtype, SafeTensors};

use super::Fault;

pub(super) struct Weights<'a>(SafeTensors<'a>);

impl<'a> Weights<'a> {
    pub fn read(file: &'a [u8]) -> Result<Self, Fault> {
        Ok(Self(SafeTensors::deserialize(file)?))
    }

    pub fn vector(&self, name: &str, length: usize) -> Result<Array1<f32>, Fault> {
        self.numbers(name, &[length]).map(Array1::from_vec)
    }

    pub fn matrix(&self, name: &str, rows: usize, columns: usize) -> Result<Array2<f32>, Fault> {
        Ok(Array2::from_shape_vec((rows, columns), self.numbers(name, &[rows, columns])?)?)
    }

    fn numbers(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, Fault> {
        // A model that was saved with a head has its encoder under this prefix.
        let tensor = self.0.tensor(&format!("bert.{name}")).or_else(|_| self.0.tensor(name))?;
        if tensor.shape() != shape {
            return Err(
                format!("`{name}` has the shape {:?}, and should have {shape:?}", tensor.shape()).into()
            );
        }
        let (words, halves) = (tensor.data().as_chunks().0.iter(), tensor.data().as_chunks().0.iter());
        match tensor.dtype() {
            Dtype::F32 => Ok(words.map(|bytes| f32::from_le_bytes(*bytes)).collect()),
            Dtype::F16 => Ok(halves.map(|bytes| f16::from_le_bytes(*bytes).to_f32()).collect()),
            Dtype::BF16 => Ok(halves.map(|bytes| bf16::from_le_bytes(*bytes).to_f32()).collect()),
            other => Err(format!("`{name}` holds {other:?}, and only F32, F16 and BF16 can be run").into()),
        }
    }
}
