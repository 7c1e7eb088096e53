//! Ranking the tools of a view for a query.
//!
//! An index is made from one view's tools and nothing else, so no score depends on a hidden tool.

mod document;
mod lexical;
mod searcher;
mod terms;

pub use document::summary;
pub use searcher::Searcher;
