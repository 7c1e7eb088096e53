//! Where metrics and spans go: to a collector from the SDK's own threads, and to whoever scrapes.

use std::{collections::BTreeMap, fmt::Display, time::Duration};

use opentelemetry::{
    InstrumentationScope, Key, KeyValue,
    metrics::{Meter, MeterProvider},
};
use opentelemetry_otlp::{MetricExporter, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::{
    Resource,
    metrics::{Instrument, InstrumentKind, SdkMeterProvider, Stream},
    trace::{BatchSpanProcessor, SpanProcessor},
};
use prometheus::{Registry, TextEncoder};
use tokio::{runtime::Handle, task::spawn_blocking, time::timeout};

use super::{
    client::Client,
    environment::{self, Collector, Error},
    events, series,
    trace::{self, Tracer},
};

/// For the last export, at shutdown.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// Clones share everything.
#[derive(Clone, Default)]
pub struct Telemetry {
    meters: Option<(SdkMeterProvider, Meter)>,
    registry: Registry,
}

impl Telemetry {
    /// Once per process. It contacts nobody.
    pub fn start(scraped: bool) -> Result<Self, Error> {
        environment::check()?;
        let propagates = environment::propagates();
        let (traces, metrics) = (Collector::of("TRACES")?, Collector::of("METRICS")?);
        let (registry, resource) = (Registry::new(), resource());
        let tracer = traces.map(|collector| tracer(&collector, &resource)).transpose()?;
        trace::install(tracer, propagates);
        if !scraped && metrics.is_none() {
            return Ok(Self { meters: None, registry });
        }
        let mut provider = SdkMeterProvider::builder().with_resource(resource).with_view(bounded);
        if scraped {
            let reader = opentelemetry_prometheus::exporter().with_registry(registry.clone());
            provider = provider.with_reader(reader.scope_info_enabled(false).build().map_err(unusable)?);
        }
        if let Some(collector) = metrics {
            let exporter = aim(MetricExporter::builder().with_http(), &collector)?.build();
            provider = provider.with_periodic_exporter(exporter.map_err(unusable)?);
        }
        let provider = provider.build();
        let meter = provider.meter_with_scope(scope());
        series::install(&meter);
        events::install(&meter);
        Ok(Self { meters: Some((provider, meter)), registry })
    }

    pub fn has_metrics(&self) -> bool {
        self.meters.is_some()
    }

    /// `read` is asked at each scrape or export.
    pub fn gauge(
        &self,
        name: &'static str,
        about: &'static str,
        read: impl Fn() -> usize + Send + Sync + 'static,
    ) {
        let Some((_, meter)) = &self.meters else { return };
        let gauge = meter.u64_observable_gauge(name).with_description(about);
        gauge.with_callback(move |gauge| gauge.observe(read() as u64, &[])).build();
    }

    /// The same, with a value for each upstream.
    pub fn upstream_gauge(
        &self,
        name: &'static str,
        about: &'static str,
        read: impl Fn() -> BTreeMap<String, usize> + Send + Sync + 'static,
    ) {
        let Some((_, meter)) = &self.meters else { return };
        let gauge = meter.u64_observable_gauge(name).with_description(about).with_callback(move |gauge| {
            for (upstream, value) in read() {
                gauge.observe(value as u64, &[KeyValue::new(series::UPSTREAM, upstream)]);
            }
        });
        gauge.build();
    }

    /// In Prometheus's text format.
    pub async fn scrape(&self) -> Option<String> {
        let registry = self.registry.clone();
        spawn_blocking(move || TextEncoder::new().encode_to_string(&registry.gather())).await.ok()?.ok()
    }

    /// Exports what is left, but hardly waits for a collector that does not answer.
    pub async fn close(self) {
        let spans = spawn_blocking(|| trace::tracer().map(|tracer| tracer.spans.shutdown()));
        let metrics = spawn_blocking(move || self.meters.map(|(provider, _)| provider.shutdown()));
        if timeout(CLOSE_TIMEOUT, async { (spans.await, metrics.await) }).await.is_err() {
            tracing::warn!("the collector did not take the last telemetry in time");
        }
    }
}

fn tracer(collector: &Collector, resource: &Resource) -> Result<Tracer, Error> {
    let sampler = environment::sampler();
    let exporter = aim(SpanExporter::builder().with_http(), collector)?.build().map_err(unusable)?;
    let mut spans = BatchSpanProcessor::builder(exporter).build();
    spans.set_resource(resource);
    Ok(Tracer { sampler, spans, scope: scope() })
}

fn aim<B: WithExportConfig + WithHttpConfig>(exporter: B, collector: &Collector) -> Result<B, Error> {
    // A certificate that cannot be used is heard of now, and not at the first export.
    collector.trust.config().map_err(unusable)?;
    let client = Client::new(collector, Handle::try_current().map_err(unusable)?);
    Ok(exporter.with_protocol(collector.protocol).with_timeout(collector.timeout).with_http_client(client))
}

fn bounded(instrument: &Instrument) -> Option<Stream> {
    let stream = Stream::builder().with_cardinality_limit(series::MAX_SERIES);
    stream.build().ok().filter(|_| instrument.kind() == InstrumentKind::Histogram)
}

/// The variables have the last word.
fn resource() -> Resource {
    let (given, mut resource) = (Resource::builder().build(), Resource::builder());
    let defaults = [
        ("service.name", "pinwall".to_owned()),
        ("service.version", env!("CARGO_PKG_VERSION").to_owned()),
        // Without it, the counts of replicas would overwrite each other.
        ("service.instance.id", format!("{:032x}", fastrand::u128(..))),
    ];
    for (key, value) in defaults {
        if given.get(&Key::new(key)).is_none_or(|given| given.as_str().starts_with("unknown_service")) {
            resource = resource.with_attribute(KeyValue::new(key, value));
        }
    }
    resource.build()
}

fn scope() -> InstrumentationScope {
    InstrumentationScope::builder("pinwall").with_version(env!("CARGO_PKG_VERSION")).build()
}

fn unusable(why: impl Display) -> Error {
    Error::Exporter(why.to_string())
}
