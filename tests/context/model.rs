use std::{collections::BTreeMap, fs, path::PathBuf};

use super::{deferring, search, shop, web_server};
use crate::support::*;

const WIDTH: usize = 4;
/// Each pair means the same, and nothing else means anything.
const VOCABULARY: [&str; 5] = ["[UNK]", "parcel", "shipment", "money", "currency"];
const COMPUTING: &str = "computing search vectors";

fn site() -> (Site, Mock) {
    let site = deferring();
    let shop = shop(
        &site,
        &[("track", "Locates a parcel."), ("refund", "Gives money back."), ("wages", "A parcel.")],
    );
    site.access("shop/wages", json!({"scopes": ["staff"]}));
    (site, shop)
}

fn with_local_model() -> (Site, Mock) {
    let (site, shop) = site();
    tiny_model().iter().for_each(|(name, bytes)| drop(site.write(&format!("models/tiny/{name}"), bytes)));
    site.configure(json!({"search": {"model": "models/tiny"}}));
    (site, shop)
}

fn vectors_file(site: &Site) -> PathBuf {
    fs::read_dir(site.root().join(".pinwall/search")).unwrap().next().unwrap().unwrap().path()
}

/// Searches in a new gateway, and says whether that had to compute vectors.
fn computes(site: &Site) -> bool {
    let gateway = site.serve();
    assert_eq!(search(&gateway.client("alice"), "shipment"), ["shop_track"]);
    gateway.stop().stderr.contains(COMPUTING)
}

#[test]
fn a_model_finds_by_meaning_within_the_view() {
    let (site, _shop) = with_local_model();
    let gateway = site.serve();
    let alice = gateway.client("alice");
    assert_eq!([search(&alice, "shipment"), search(&alice, "currency")], [["shop_track"], ["shop_refund"]]);
    assert!(search(&alice, "weather").is_empty() && search(&alice, "").is_empty());
    site.run(&["call", "--caller", "alice", "search_tools", r#"{"query": "shipment"}"#]).says("shop_track");
}

#[test]
fn vectors_are_computed_once_and_a_newer_file_is_left_alone() {
    let (site, _shop) = with_local_model();
    assert_eq!([computes(&site), computes(&site)], [true, false]);
    let (path, newer) = (vectors_file(&site), b"pinwall vectors 2\n");
    let mut damaged = fs::read(&path).unwrap();
    damaged[60] ^= 1;
    fs::write(&path, damaged).unwrap();
    assert!(computes(&site));
    fs::write(&path, newer).unwrap();
    site.run(&["serve"]).exits(2).says("a newer pinwall wrote");
    assert_eq!(fs::read(&path).unwrap(), newer);
}

#[test]
fn a_missing_or_broken_model_stops_the_start() {
    let (site, _shop) = with_local_model();
    site.write("models/tiny/model.safetensors", "version https://git-lfs.github.com/spec/v1");
    site.run(&["serve"]).exits(2).says("models/tiny: model.safetensors:");
    site.write("models/tiny/config.json", r#"{"model_type": "mpnet"}"#);
    site.run(&["serve"]).exits(2).says("only `bert` can be run");
    site.configure(json!({"search": {"model": "models/tin"}}));
    site.run(&["serve"]).exits(2).says("cannot load the search model in").says("[search] model");
    site.run(&["tools", "--caller", "alice"]).exits(0);
}

#[test]
fn a_named_model_is_downloaded_once() {
    let (site, _shop) = site();
    let (url, hub) = web_server(|head, _| {
        let file =
            head.word(1).strip_prefix("/acme/tiny/resolve/v1/").and_then(|name| tiny_model().remove(name));
        file.map_or((404, Vec::new()), |bytes| (200, bytes))
    });
    site.env("HF_ENDPOINT", &url);
    site.configure(json!({"search": {"model": "acme/other"}}));
    site.run(&["serve"]).exits(2).says("`acme/other`").says("404");
    site.configure(json!({"search": {"model": "acme/tiny@v1"}}));
    assert!(computes(&site));
    drop(hub);
    assert!(!computes(&site));
}

#[test]
fn a_download_follows_redirects_and_shows_its_token_only_to_the_hub() {
    let (site, _shop) = site();
    let [hub, files] = ["hub", "files"].map(|name| site.spare_mock(name, Transport::Http, MODERN));
    let origin = |mock: &Mock| mock.url().trim_end_matches("/mcp").to_owned();
    let store = origin(&files);
    hub.behind(move |request, response| {
        let is_known = request
            .headers
            .get("authorization")
            .is_some_and(|it| ["Bearer hub-token", "Basic YTpiQA=="].contains(&&**it));
        response.header("location", &request.path.replace("/acme/tiny/resolve/main", &store));
        response.whole(if is_known { 302 } else { 401 }, "text/plain", "");
    });
    files.behind(|request, response| match tiny_model().remove(&request.path[1..]) {
        _ if request.headers.contains_key("authorization") => response.whole(400, "text/plain", ""),
        Some(bytes) => response.whole_bytes(200, "application/octet-stream", &bytes),
        None => response.whole(404, "text/plain", ""),
    });
    site.env("HF_ENDPOINT", &origin(&hub));
    site.env("HF_TOKEN", "hub-token");
    site.configure(json!({"search": {"model": "acme/tiny"}}));
    assert!(computes(&site));

    let (site, _shop) = self::site();
    site.env("HF_ENDPOINT", &origin(&hub).replace("//", "//a:b%40@"));
    site.configure(json!({"search": {"model": "acme/tiny"}}));
    assert!(computes(&site));
}

#[test]
fn a_tokenizer_that_does_not_fit_the_weights_is_an_error() {
    let (site, _shop) = with_local_model();
    let tokenizer = site.read("models/tiny/tokenizer.json").replace("\"parcel\":1", "\"parcel\":9");
    site.write("models/tiny/tokenizer.json", tokenizer);
    site.serve().await_log("does not fit its model.safetensors");
}

/// A BERT whose one layer passes each word's embedding through.
fn tiny_model() -> BTreeMap<&'static str, Vec<u8>> {
    let config = json!({
        "model_type": "bert", "vocab_size": VOCABULARY.len(), "hidden_size": WIDTH, "intermediate_size": WIDTH,
        "num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 16, "type_vocab_size": 1,
        "layer_norm_eps": 1e-12,
    });
    let ids = Value::from_iter(VOCABULARY.into_iter().zip(0..));
    let tokenizer = json!({
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": ids, "unk_token": VOCABULARY[0]},
    });
    let (one, other) = ([1.0, -1.0, 0.0, 0.0], [0.0, 0.0, 1.0, -1.0]);
    let mut tensors = vec![(
        "embeddings.word_embeddings.weight".to_owned(),
        vec![5, WIDTH],
        [[0.0_f32; WIDTH], one, one, other, other].concat(),
    )];
    let mut fill = |name: String, shape: &[usize], value| {
        tensors.push((name, shape.to_vec(), vec![value; shape.iter().product()]))
    };
    fill("embeddings.position_embeddings.weight".into(), &[16, WIDTH], 0.0);
    fill("embeddings.token_type_embeddings.weight".into(), &[1, WIDTH], 0.0);
    for part in ["embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output"] {
        fill(format!("{part}.LayerNorm.weight"), &[WIDTH], 1.0);
        fill(format!("{part}.LayerNorm.bias"), &[WIDTH], 0.0);
    }
    let attention =
        ["self.query", "self.key", "self.value", "output.dense"].map(|part| format!("attention.{part}"));
    for part in attention.iter().map(String::as_str).chain(["intermediate.dense", "output.dense"]) {
        fill(format!("encoder.layer.0.{part}.weight"), &[WIDTH, WIDTH], 0.0);
        fill(format!("encoder.layer.0.{part}.bias"), &[WIDTH], 0.0);
    }
    let (mut header, mut data) = (json!({}), Vec::new());
    for (name, shape, values) in tensors {
        let start = data.len();
        data.extend(values.into_iter().flat_map(f32::to_le_bytes));
        header[name] = json!({"dtype": "F32", "shape": shape, "data_offsets": [start, data.len()]});
    }
    let header = header.to_string();
    BTreeMap::from([
        ("config.json", config.to_string().into()),
        ("tokenizer.json", tokenizer.to_string().into()),
        ("model.safetensors", [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()),
    ])
}
