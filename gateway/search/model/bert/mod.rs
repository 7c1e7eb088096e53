//! A BERT encoder, as sentence-transformers publishes them: from texts to vectors.

mod weights;

use std::{error::Error, f32::consts::SQRT_2, fs, ops::Range, path::Path};

use ndarray::{Array1, Array2, Axis, s};
use serde::Deserialize;
use tokenizers::{Tokenizer, TruncationParams};

use super::{CONFIG, POOLING, TOKENIZER, WEIGHTS};
use crate::model::{Digest, text};
use weights::Weights;

/// The time grows with this, and a tool's purpose comes early.
const MAX_TOKENS: usize = 128;

pub type Fault = Box<dyn Error + Send + Sync>;

pub struct Encoder {
    /// Of the model's files.
    pub digest: Digest,
    pub width: usize,
    tokenizer: Tokenizer,
    words: Array2<f32>,
    /// With the first segment's embedding added, since every text is one segment.
    positions: Array2<f32>,
    norm: LayerNorm,
    layers: Vec<Layer>,
    /// Some models are trained to be read at their first token, and the others by the mean of all.
    reads_first_token: bool,
}

#[derive(Deserialize)]
struct Shape {
    vocab_size: usize,
    hidden_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    intermediate_size: usize,
    max_position_embeddings: usize,
    type_vocab_size: usize,
    layer_norm_eps: f32,
}

struct Layer {
    heads: usize,
    query: Linear,
    key: Linear,
    value: Linear,
    attended: (Linear, LayerNorm),
    widen: Linear,
    narrowed: (Linear, LayerNorm),
}

struct Linear {
    weight: Array2<f32>,
    bias: Array1<f32>,
}

struct LayerNorm {
    weight: Array1<f32>,
    bias: Array1<f32>,
    epsilon: f32,
}

impl Encoder {
    pub fn load(folder: &Path) -> Result<Self, Fault> {
        let read = |name| fs::read(folder.join(name)).map_err(|cause| within(name, cause));
        let (config, vocabulary, weights) = (read(CONFIG)?, read(TOKENIZER)?, read(WEIGHTS)?);
        let pooling = read(POOLING).unwrap_or_default();
        let shape = Shape::read(&config).map_err(|cause| within(CONFIG, cause))?;
        let mut tokenizer = Tokenizer::from_bytes(&vocabulary).map_err(|cause| within(TOKENIZER, cause))?;
        let max_length = MAX_TOKENS.min(shape.max_position_embeddings);
        tokenizer
            .with_padding(None)
            .with_truncation(Some(TruncationParams { max_length, ..Default::default() }))?;
        let reads_first_token = serde_json::from_slice::<serde_json::Value>(&pooling)
            .is_ok_and(|modes| modes["pooling_mode_cls_token"] == true || modes["pooling_mode"] == "cls");
        let assemble = || {
            let (all, width) = (Weights::read(&weights)?, shape.hidden_size);
            let table = |name, rows| all.matrix(&format!("embeddings.{name}_embeddings.weight"), rows, width);
            let layers = (0..shape.num_hidden_layers).map(|at| Layer::load(&shape, &all, at));
            Ok::<_, Fault>(Self {
                digest: Digest::of_parts([&config, &vocabulary, &weights, &pooling]),
                width,
                tokenizer,
                words: table("word", shape.vocab_size)?,
                positions: table("position", shape.max_position_embeddings)?
                    + table("token_type", shape.type_vocab_size)?.row(0),
                norm: LayerNorm::load(&shape, &all, "embeddings")?,
                layers: layers.collect::<Result<_, _>>()?,
                reads_first_token,
            })
        };
        assemble().map_err(|cause| within(WEIGHTS, cause))
    }

    pub fn count_tokens(&self, text: &str) -> Result<usize, Fault> {
        Ok(self.tokenizer.encode_fast(text, false)?.len())
    }

    /// The texts' tokens go through the layers as one matrix, end to end, so none is padded.
    pub fn encode(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, Fault> {
        let (mut tokens, mut positions, mut spans) = (Vec::new(), Vec::new(), Vec::new());
        for text in texts {
            let encoding = self.tokenizer.encode_fast(*text, true)?;
            spans.push(tokens.len()..tokens.len() + encoding.len());
            tokens.extend(encoding.get_ids().iter().map(|id| *id as usize));
            positions.extend(0..encoding.len());
        }
        let fits = |table: &Array2<f32>, rows: &[usize]| rows.iter().all(|row| *row < table.nrows());
        if !(fits(&self.words, &tokens) && fits(&self.positions, &positions)) {
            return Err(format!("its {TOKENIZER} does not fit its {WEIGHTS}").into());
        }
        let sum = self.words.select(Axis(0), &tokens) + self.positions.select(Axis(0), &positions);
        let states =
            self.layers.iter().fold(self.norm.apply(sum), |states, layer| layer.apply(&states, &spans));
        let pool = |span: Range<usize>| {
            let end = if self.reads_first_token { span.end.min(span.start + 1) } else { span.end };
            let mean = states.slice(s![span.start..end, ..]).mean_axis(Axis(0));
            mean.map_or_else(|| vec![0.0; self.width], |mean| mean.to_vec())
        };
        Ok(spans.into_iter().map(pool).collect())
    }
}

impl Shape {
    fn read(config: &[u8]) -> Result<Self, Fault> {
        let config: serde_json::Value = serde_json::from_slice(config)?;
        for (key, supported) in
            [("model_type", "bert"), ("hidden_act", "gelu"), ("position_embedding_type", "absolute")]
        {
            if let Some(found) = config[key].as_str().filter(|found| *found != supported) {
                return Err(format!(
                    "its `{key}` is `{}`, and only `{supported}` can be run",
                    text::clip(found, 64)
                )
                .into());
            }
        }
        let shape: Self = serde_json::from_value(config)?;
        let is_sound = shape.hidden_size > 0
            && shape.hidden_size.is_multiple_of(shape.num_attention_heads)
            && shape.type_vocab_size > 0
            && shape.max_position_embeddings >= 8;
        if is_sound { Ok(shape) } else { Err("its sizes do not fit together".into()) }
    }
}

impl Layer {
    fn load(shape: &Shape, weights: &Weights<'_>, index: usize) -> Result<Self, Fault> {
        let (width, inner) = (shape.hidden_size, shape.intermediate_size);
        let linear = |name: &str, from, to| {
            let name = format!("encoder.layer.{index}.{name}");
            let weight = weights.matrix(&format!("{name}.weight"), to, from)?;
            Ok::<_, Fault>(Linear { weight, bias: weights.vector(&format!("{name}.bias"), to)? })
        };
        let output = |name: &str, from| {
            let norm = LayerNorm::load(shape, weights, &format!("encoder.layer.{index}.{name}"))?;
            Ok::<_, Fault>((linear(&format!("{name}.dense"), from, width)?, norm))
        };
        Ok(Self {
            heads: shape.num_attention_heads,
            query: linear("attention.self.query", width, width)?,
            key: linear("attention.self.key", width, width)?,
            value: linear("attention.self.value", width, width)?,
            attended: output("attention.output", width)?,
            widen: linear("intermediate.dense", width, inner)?,
            narrowed: output("output", inner)?,
        })
    }

    /// Each span is the rows of one text, whose tokens attend only to one another.
    fn apply(&self, states: &Array2<f32>, spans: &[Range<usize>]) -> Array2<f32> {
        let per_head = states.ncols() / self.heads;
        let queries = self.query.apply(states) / (per_head as f32).sqrt();
        let (keys, values) = (self.key.apply(states), self.value.apply(states));
        let mut context = Array2::zeros(states.dim());
        for (span, head) in spans.iter().flat_map(|span| (0..self.heads).map(move |head| (span, head))) {
            let part = s![span.clone(), head * per_head..(head + 1) * per_head];
            let attention = softmax(queries.slice(part).dot(&keys.slice(part).t()));
            context.slice_mut(part).assign(&attention.dot(&values.slice(part)));
        }
        let add = |(dense, norm): &(Linear, LayerNorm), change: &Array2<f32>, to: &Array2<f32>| {
            norm.apply(dense.apply(change) + to)
        };
        let states = add(&self.attended, &context, states);
        add(&self.narrowed, &self.widen.apply(&states).mapv_into(gelu), &states)
    }
}

impl Linear {
    fn apply(&self, rows: &Array2<f32>) -> Array2<f32> {
        rows.dot(&self.weight.t()) + &self.bias
    }
}

impl LayerNorm {
    fn load(shape: &Shape, weights: &Weights<'_>, within: &str) -> Result<Self, Fault> {
        let part = |name| weights.vector(&format!("{within}.LayerNorm.{name}"), shape.hidden_size);
        // Checkpoints that came from TensorFlow have the second names.
        let either = |name, older| part(name).or_else(|error| part(older).or(Err(error)));
        Ok(Self {
            weight: either("weight", "gamma")?,
            bias: either("bias", "beta")?,
            epsilon: shape.layer_norm_eps,
        })
    }

    fn apply(&self, mut rows: Array2<f32>) -> Array2<f32> {
        for mut row in rows.rows_mut() {
            row -= row.sum() / row.len() as f32;
            row /= (row.dot(&row) / row.len() as f32 + self.epsilon).sqrt();
        }
        rows * &self.weight + &self.bias
    }
}

fn softmax(mut rows: Array2<f32>) -> Array2<f32> {
    for mut row in rows.rows_mut() {
        let largest = row.fold(f32::MIN, |largest, score| largest.max(*score));
        row.mapv_inplace(|score| (score - largest).exp());
        row /= row.sum();
    }
    rows
}

fn gelu(value: f32) -> f32 {
    value * (1.0 + libm::erff(value / SQRT_2)) / 2.0
}

fn within(file: &str, cause: impl std::fmt::Display) -> Fault {
    format!("{file}: {cause}").into()
}
