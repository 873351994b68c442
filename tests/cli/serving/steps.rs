//! What each of a server's steps is taken for.

use serde_json::json;

use super::*;
use crate::advisor_support::{TRACE, advisor, assert_near, put};
use crate::synthetic::player::Graphs;

fn kinds(report: &Value) -> Vec<Value> {
    let steps = list(&report["profiles"][0], "steps").iter();
    steps.map(|it| json!([it["kind"], it["batch_size"], it["tokens"]])).collect()
}

fn expected(rounds: &[Round], tokens_per_request: u32) -> Vec<Value> {
    let step = |round: &Round| match *round {
        Round::Prefill { requests, tokens } => Some(json!(["prefill", requests, tokens])),
        Round::Decode(batch) => Some(json!(["decode", batch, batch * tokens_per_request])),
        Round::Idle(_) | Round::Dummy(_) => Some(json!(["waiting", null, null])),
        Round::Pause(_) => None,
    };
    rounds.iter().filter_map(step).collect()
}

/// With stacks, with annotations, with neither, and with the scheduler running ahead.
fn ways_to_capture(server: &Server) -> [Server; 4] {
    [
        Server { has_frames: true, ..server.clone() },
        Server { has_annotations: true, ..server.clone() },
        server.clone(),
        Server { is_asynchronous: true, scheduling_us: 900.0, ..server.clone() },
    ]
}

#[test]
fn a_healthy_server_has_its_steps_named_and_no_fault_whatever_its_requests_and_pauses() {
    for seed in 0..8 {
        let rounds = traffic(seed, 50);
        for (way, server) in ways_to_capture(&Server::default()).iter().enumerate() {
            let report = report_on(server, &rounds);
            assert_eq!(kinds(&report), expected(&rounds, 1), "seed {seed}, way {way}");
            assert_eq!(fixes(&report), [""; 0], "seed {seed}, way {way}");
            assert_eq!(report["verdict"]["bound"], "compute");
        }
    }
}

#[test]
fn the_kernel_table_alone_gives_the_same_steps() {
    let rounds = traffic(11, 60);
    let folder = captured(&Server::default(), &rounds);
    std::fs::remove_file(folder.path().join(TRACE)).unwrap();
    assert_eq!(kinds(&report(folder.path())), expected(&rounds, 1));
}

#[test]
fn the_figures_are_those_of_the_played_steps() {
    let server = Server { has_frames: true, ..Server::default() };
    let length = |round: Round| server.play(&[round]).idle_from();
    let [small, large, prompt] =
        [Round::Decode(4), Round::Decode(48), prefill(4, 2048)].map(length);
    let rounds = [
        &[prefill(4, 2048)][..],
        &[Round::Decode(4); 6],
        &[Round::Idle(2e6), prefill(4, 2048)],
        &[Round::Decode(48); 3],
    ];
    let report = report_on(&server, &rounds.concat());
    let (figures, tokens) = (serving(&report), f64::from(6 * 4 + 3 * 48));
    assert_near(&figures["time_per_output_token_us"], (24.0 * small + 144.0 * large) / tokens, 6.0);
    assert_near(
        &figures["output_tokens_per_s"],
        tokens * 1e6 / (6.0 * small + 3.0 * large + 2.0 * prompt),
        6.0,
    );
    assert_near(&of_kind(&report, "prefill")["tokens_per_s"], 2048e6 / prompt, 6.0);
    assert_near(&of_kind(&report, "decode")["median_us"], small, 6.0);
    assert_near(&of_kind(&report, "decode")["p99_us"], large, 6.0);
    let by_batch = list(figures, "latency_by_batch");
    assert_eq!(
        json!([by_batch[0]["batch_size"], by_batch[1]["batch_size"], by_batch[1]["count"]]),
        json!([4, 48, 3])
    );
    assert_near(&by_batch[1]["median_us"], large, 6.0);
    // The embedding, the head and the sampler are outside the graph of 28 kernels.
    assert_near(&of_kind(&report, "decode")["graph_share"], 28.0 / 31.0, 1e-3);
    assert_eq!(of_kind(&report, "prefill")["top_kernels"][0]["calls"], 17.0);
}

#[test]
fn a_draft_models_passes_stay_with_their_step() {
    let rounds = [&[prefill(8, 2048)][..], &[Round::Decode(8); 4], &[Round::Decode(5); 3]].concat();
    // One layer like the target's, and a small model with as many kernels as the target.
    for draft in [(1, 4096), (8, 1024)] {
        let server = Server { layers: 8, draft: Some(draft), ..Server::default() };
        for server in ways_to_capture(&server) {
            let report = report_on(&server, &rounds);
            assert_eq!(kinds(&report), expected(&rounds, 3), "{draft:?}");
            assert_eq!(serving(&report)["speculative"], true);
        }
    }
}

#[test]
fn dummy_batches_among_real_ones_are_steps_that_do_not_count() {
    let (real, dummy) = ([Round::Decode(16); 3], [Round::Dummy(16); 2]);
    let rounds = [&real[..], &dummy, &real, &dummy, &real].concat();
    for has_frames in [true, false] {
        let server = Server {
            dummy_wait_us: Some(900.0),
            operator_us: 20.0,
            has_frames,
            ..Server::default()
        };
        let report = report_on(&server, &rounds);
        assert_eq!(kinds(&report), expected(&rounds, 1));
        assert_eq!(report["profiles"][0]["ledger"]["comm_wait"], 0.0);
    }
}

#[test]
fn a_step_kind_narrows_the_advisor_and_what_if() {
    let server = Server { graphs: Graphs::Piecewise, ..Server::default() };
    let decode = server.play(&[Round::Decode(16)]).idle_from();
    let folder = captured(
        &server,
        &[&[prefill(16, 4096)][..], &[Round::Decode(16); 4], &[prefill(2, 4096)]].concat(),
    );
    let narrowed = advisor(folder.path(), &["--json", "--step-kind", "decode"]).json();
    assert_eq!(list(serving(&narrowed), "kinds").len(), 1);
    let whole = Server::default().play(&[Round::Decode(16)]).idle_from();
    assert_leads(&narrowed, "graph_coverage", decode - whole);

    let mut what_if = crate::support::msprof_analyze();
    what_if.args([
        "what-if",
        "--json",
        "--step_kind",
        "DECODE",
        "--remove",
        "check:graph_coverage",
        "-d",
    ]);
    let answer = crate::support::Run::of(what_if.arg(folder.path())).json();
    assert_near(&answer["step_us"], decode, 1.0);
    assert_near(&answer["predicted_step_us"], whole, 0.1 * whole);

    advisor(folder.path(), &["--step-kind", "mixed"])
        .assert_fails(1, &["no mixed step", "prefill, decode"]);
    advisor(&crate::advisor_support::demo("slow"), &["--step-kind", "decode"])
        .assert_fails(1, &["not of an inference server"]);
}

#[test]
fn a_configuration_adds_an_engine_with_its_annotations_and_options() {
    let server = Server { has_annotations: true, scheduling_us: 1500.0, ..Server::default() };
    let folder = captured(&server, &[Round::Decode(16); 5]);
    crate::advisor_support::edit(&folder.path().join(TRACE), |it| {
        it.replace("execute_context_0(0)_generation_16(16)", "acme round of 13")
    });
    let config = folder.path().join("acme.toml");
    let rules = |pattern: &str| {
        format!(
            "serving.batch = [{{ kind = 'decode', pattern = '{pattern}' }}]\n[[engine]]\nname = 'Acme'\nnames = ['acme *']\noptions.async_scheduling = '--run-ahead'\n"
        )
    };
    put(&config, rules(r"^acme round of (?<batch>\d+)"));
    let run = || advisor(folder.path(), &["--json", "--config", config.to_str().unwrap()]);
    let report = run().json();
    assert_eq!(of_kind(&report, "decode")["batch_size"], json!([13, 13]));
    assert_eq!(report["findings"][0]["snippet"], "# Acme\n--run-ahead");
    put(&config, rules("(?<size>1)"));
    run().assert_fails(1, &["acme.toml", "line 1", "\"size\" is none of batch"]);
}
