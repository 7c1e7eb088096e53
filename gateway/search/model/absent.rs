//! What takes the encoder's place in a build without the `embeddings` feature.

use std::{convert::Infallible, path::Path};

use crate::model::Digest;

pub type Fault = Box<dyn std::error::Error + Send + Sync>;

pub struct Encoder {
    pub digest: Digest,
    pub width: usize,
    never: Infallible,
}

impl Encoder {
    pub fn load(_: &Path) -> Result<Self, Fault> {
        Err("this pinwall was built without the `embeddings` feature".into())
    }

    pub fn count_tokens(&self, _: &str) -> Result<usize, Fault> {
        match self.never {}
    }

    pub fn encode(&self, _: &[&str]) -> Result<Vec<Vec<f32>>, Fault> {
        match self.never {}
    }
}
