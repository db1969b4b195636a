//! What is in a package.

use std::collections::BTreeSet;

use atoll_protocol::{Package, PublicKey};

use crate::output::phrase::{count, moment};
use crate::output::{Line, Table, Text, Tone};

pub(crate) fn contents(package: &Package, signers: &BTreeSet<&PublicKey>, width: Option<usize>) -> Text {
    let mut table = Table::new(["CLUSTER", "BUNDLE", "ORDER", "CHART"]);
    for (waybill, _) in package.waybills() {
        for (bundle, entry) in waybill.assignment.inspect().map(|it| it.entries).unwrap_or_default() {
            let order = entry
                .order
                .deploy()
                .map_or("remove".to_owned(), |deploy| format!("release {}", deploy.release));
            let chart = waybill
                .bundles
                .get(&bundle)
                .and_then(|freight| freight.chart)
                .map(|it| format!("{} kB", it.size.div_ceil(1000)));
            table.row(
                [waybill.cluster.to_string(), bundle.to_string(), order, chart.unwrap_or_default()]
                    .map(Into::into),
            );
        }
    }
    let mut text = table.layout(width);
    text.paragraph(
        images(package).into_iter().map(|image| Line::from(format!("image {image}"))).collect::<Text>(),
    );
    text.paragraph(gaps(package).into_iter().map(|gap| Tone::Warning.line(gap)).collect::<Text>());
    let issued = package.waybills().iter().map(|(waybill, _)| waybill.issued).max().unwrap_or_default();
    let signers = signers.iter().map(|key| key.as_str()).collect::<Vec<_>>().join(", ");
    text.paragraph(Line::from(format!(
        "A whole package for {}, signed at {} by {signers}.",
        count(package.waybills().len(), "cluster"),
        moment(issued)
    )));
    text
}

pub(crate) fn images(package: &Package) -> BTreeSet<&String> {
    package
        .waybills()
        .iter()
        .flat_map(|(waybill, _)| waybill.bundles.values())
        .flat_map(|freight| &freight.images)
        .collect()
}

pub(crate) fn gaps(package: &Package) -> BTreeSet<String> {
    let bundles = package.waybills().iter().flat_map(|(waybill, _)| &waybill.bundles);
    bundles.filter_map(|(bundle, freight)| Some(format!("{bundle}: {}", freight.gap.as_ref()?))).collect()
}
