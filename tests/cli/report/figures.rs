//! What the plots, the heat maps and the timeline's data say.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::browser::Browser;
use super::{Written, saved};
use crate::advisor_support::{finding, list, put};
use crate::cluster_support::{WORLD, summaries, traced};
use crate::support::{Run, msprof_analyze, reference};
use crate::synthetic::{Job, Kernel};

/// The data of each timeline of a page.
pub fn charts(html: &str) -> Vec<Value> {
    let parts = html.split(r#"<script type="application/json">"#).skip(1);
    let data = |part: &str| serde_json::from_str::<Value>(part.split_once("</script>").unwrap().0);
    parts.map(|part| data(part).unwrap()["chart"].take()).collect()
}

/// By style: the count and the nanoseconds of a lane's pieces.
pub fn lane_totals(chart: &Value, lane: &str) -> BTreeMap<String, (i64, i64)> {
    let lane = list(chart, "lanes").iter().find(|it| it["name"]["en"] == lane).unwrap();
    let mut totals: BTreeMap<String, (i64, i64)> = BTreeMap::new();
    for row in list(lane, "rows") {
        let mut numbers = row.as_array().unwrap().iter().map(|it| it.as_i64().unwrap());
        while let Some(length) = numbers.nth(1) {
            let mut next = || numbers.next().unwrap();
            let (label, count, busy) = match next() {
                label @ 0.. => (label, 1, length),
                label => (!label, next(), next()),
            };
            let style = chart["labels"][label as usize][0].as_u64().unwrap() as usize;
            let total = totals.entry(chart["styles"][style].as_str().unwrap().into()).or_default();
            *total = (total.0 + count, total.1 + busy);
        }
    }
    totals
}

#[test]
fn the_lane_of_causes_is_the_real_steps_ledger_to_the_nanosecond() {
    let profile = reference("data/pytorch/text/level2/rank0_ascend_pt");
    let written = Written::advised(&profile);
    let [chart] = &charts(&written.html())[..] else { panic!("one step is one timeline") };
    let drawn = lane_totals(chart, "Cause");
    for (cause, micros) in written.json["profiles"][0]["steps"][0]["ledger"].as_object().unwrap() {
        let nanos = (micros.as_f64().unwrap() * 1e3).round() as i64;
        assert_eq!(drawn.get(cause).map_or(0, |total| total.1), nanos, "{cause}");
    }
    assert_eq!(lane_totals(chart, "Kernels")["compute"].0, 187);
    assert_eq!(lane_totals(chart, "Collectives")["collective"].0, 4);
}

#[test]
fn the_roofline_has_the_rates_that_the_shapes_give_and_agrees_with_the_check() {
    let mut browser = Browser::start();
    // 2 × 4096³ FLOPs and 3 × 4096² half floats in 1 ms; an eighth and a quarter of them in 0.5 ms.
    let profile = saved(&Job::steps(1, |job, _| {
        let small = Kernel::cube("MatMulV2", 500.0).shapes("2048,2048;2048,2048", "2048,2048");
        job.run("aten::mm", &Kernel::cube("MatMulV2", 1_000.0)).run("aten::mm", &small);
    }));
    let config = profile.path().join("chip.toml");
    put(&config, "[chip]\nmemory_gb_per_s = 1000\n[chip.tflops]\nfp16 = 275\n");
    let advisor = ["advisor", "all", "-d"];
    let (slow, fast) = (["683", "50.3", "34.4", "12%"], ["1365", "101", "137", "50%"]);
    // Without a peak there is no roof, and no share of it.
    for (written, columns) in [
        (Written::advised(profile.path()), 3),
        (Written::by(&advisor, profile.path(), &[&"--config", &config]), 4),
    ] {
        browser.open(&written.page());
        let rows = "$$('#roofline + * tbody tr').map((row) => [...row.cells].slice(5).map((it) => it.innerText)).sort().reverse()";
        assert_eq!(browser.eval(rows), json!([slow[..columns], fast[..columns]]));
        let evidence = finding(&written.json, "roofline").map(|it| list(it, "evidence"));
        let shares = evidence.into_iter().flatten().map(|row| row["facts"]["efficiency"].clone());
        assert_eq!(Vec::from_iter(shares), vec![0.125; columns - 3]);
        let corners = "$$('.field .dot').map((it) => it.getBoundingClientRect())";
        let higher =
            format!("const [large, small] = {corners}; large.x > small.x && large.y < small.y");
        assert_eq!(browser.eval(&higher), true);
    }
}

#[test]
fn the_memory_plot_reaches_the_peak_and_many_steps_become_columns() {
    let mut browser = Browser::start();
    let written = Written::of(&Job::steps(300, |job, step| {
        let spike = if step == 212 { 700.0 } else { 100.0 };
        job.allocate("aten::empty", spike, Some(5.0));
        job.run("aten::mm", &Kernel::cube("MatMulV2", if step == 212 { 2_979.0 } else { 979.0 }));
    }));
    browser.open(&written.page());
    assert_eq!(browser.text("#memory + * .label"), "peak 700.00 MiB");
    let place = browser.eval("parseFloat($('#memory + * .label').style.left)").as_f64().unwrap();
    assert!((place - 100.0 * 211.0 / 301.0).abs() < 0.5, "{place}");
    assert_eq!(
        browser.texts("#steps + * .stacks tr")[0].split_whitespace().collect::<String>(),
        "step2123.00ms"
    );
    assert!(browser.texts("#steps + * .target").contains(&"step 212: 3.00 ms".into()));
}

#[test]
fn among_a_thousand_ranks_the_slow_one_and_the_slow_link_stand_out() {
    let mut browser = Browser::start();
    let job = summaries(1024, |rank, summary| {
        summary.compute(if rank == 517 { 120.0 } else { 100.0 });
        summary.reduce(WORLD, &Vec::from_iter(0..1024), if rank == 517 { 0.0 } else { 20.0 }, 5.0);
        // One rank in 16 has many links, so that there are more cells than tooltips.
        let hops = if rank % 16 == 12 { 0..18 } else { 0..1 };
        for other in hops.map(|hop| (rank + 32 * hop + 1) % 1024) {
            summary.link(rank, other, if (rank, other) == (300, 365) { 10.0 } else { 1.0 });
        }
    });
    let written = Written::advised(job.path());
    assert!(written.html().len() < 1_000_000);
    browser.open(&written.page());
    let worst =
        ["rank 517: 120.0 ms, usually 100.0 ms", "300 → 365, RDMA: 2.00 GB/s, 10% of the usual"];
    assert_eq!(browser.texts(".heat .worst li"), worst);
    assert_eq!(browser.texts(".heat rect.heat4"), worst);
    // Each hot cell's column and row, and whether it is large enough to see. Rank 517 is 512 + 5;
    // a cell of the matrix spans 16 ranks, with the sender's in the rows.
    let places = "$$('.heat rect.heat4').map((it) => {
        const { x, y, width } = it.getBBox();
        return [x / (width + 1), y / (width + 1), it.getBoundingClientRect().width >= 8];
    })";
    assert_eq!(browser.eval(places), json!([[5, 8, true], [365 / 16, 300 / 16, true]]));
    assert_eq!(
        browser.eval("$$('.heat svg')[0].querySelectorAll('rect[class^=heat]').length"),
        1024
    );
    let cells = "const matrix = $$('.heat svg')[1];
        [matrix.querySelectorAll('title').length, matrix.querySelector('path').getAttribute('d').match(/M/g).length]";
    // Each of the 64 rows has 18 cells, and one more for the link from its last rank to the next.
    assert_eq!(browser.eval(cells), json!([1024, 64 * 19 - 1024]));
    assert!(browser.texts("#ranks ~ .stacks th")[0] == "rank 517");
    assert_eq!(browser.complaints(), [""; 0]);
}

fn digested(input: &Path) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    Run::of(
        msprof_analyze().args(["digest", "--json", "-d"]).arg(input).arg("-o").arg(folder.path()),
    )
    .json();
    folder
}

/// A finding's commands name the path that the advisor was given.
fn outside_commands(page: &str) -> Vec<&str> {
    let parts = page.split("<summary>Commands</summary>").enumerate();
    parts
        .map(|(at, it)| if at == 0 { it } else { it.split_once("</details>").unwrap().1 })
        .collect()
}

#[test]
fn digests_give_the_same_page_and_a_large_job_draws_its_first_rank_and_its_slow_one() {
    for ranks in [3, 33] {
        let job = traced(ranks, 8_000.0, |job| _ = job.fetch("SingleProcess", 8_000.0));
        let [page, stored] =
            [job.path(), digested(job.path()).path()].map(|it| Written::advised(it).html());
        let command = format!("advisor all -d {}/rank1_ascend_pt", job.path().display());
        assert_eq!((charts(&page).len(), page.contains(&command)), (4, false));
        // A large job's digests hold the drawings of the first rank alone.
        let is_same = outside_commands(&page) == outside_commands(&stored);
        assert_eq!((is_same, stored.contains(&command)), (ranks == 3, ranks == 33));
    }
}

#[test]
fn a_digest_of_version_1_is_drawn() {
    let page = Written::advised(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/digest-v1"));
    let charts = charts(&page.html());
    let drawn = lane_totals(&charts[0], "Cause");
    let step = &page.json["profiles"][0]["step_us"];
    assert_eq!(charts.len(), 2);
    assert_eq!(*step, drawn.values().map(|(_, time)| *time).sum::<i64>() as f64 / 1e3);
}
