//! `compare` of servers.

use super::*;
use crate::advisor_support::assert_near;
use crate::support::{Run, msprof_analyze};
use crate::synthetic::player::Graphs;

/// With a gate of 5%: the exit status, and the result.
fn compare(base: (&Server, &[Round]), new: (&Server, &[Round]), flags: &[&str]) -> (i32, Value) {
    let ([base, new], output) =
        ([base, new].map(|it| captured(it.0, it.1)), tempfile::tempdir().unwrap());
    let mut command = msprof_analyze();
    command.args(["compare", "--json", "--max-regression", "5%"]).args(flags);
    let run = Run::of(
        command.arg("-bp").arg(base.path()).arg("-d").arg(new.path()).arg("-o").arg(output.path()),
    );
    (run.status, serde_json::from_str(&run.stdout).expect(&run.stderr))
}

#[test]
fn another_mix_of_requests_is_no_change_and_slower_decodes_in_it_are() {
    let (server, slower) = (Server::default(), Server { decode_factor: 1.25, ..Server::default() });
    for seed in 30..34 {
        let (base, new) = (traffic(seed, 150), traffic(seed + 100, 100));
        let (status, same) = compare((&server, &base), (&server, &new), &[]);
        assert_eq!(
            (status, &same["verdict"]),
            (0, &"unchanged".into()),
            "seed {seed}: {}",
            same["reasons"]
        );
        let (status, worse) = compare((&server, &base), (&slower, &new), &[]);
        assert_eq!(
            (status, &worse["verdict"], &worse["groups"][0]["kind"]),
            (3, &"slower".into(), &"decode".into())
        );
        let size = worse["groups"][0]["batch_size"].as_u64().unwrap() as u32;
        let [was, is] = [&server, &slower].map(|it| it.play(&[Round::Decode(size)]).idle_from());
        assert_near(&worse["change_us"], is - was, 0.15 * (is - was));
    }
}

#[test]
fn a_step_kind_narrows_the_gate() {
    let (server, slower) = (Server::default(), Server { decode_factor: 1.25, ..Server::default() });
    let rounds = [prefill(8, 2048), Round::Decode(8), Round::Decode(8)].repeat(4);
    let status = |kind| compare((&server, &rounds), (&slower, &rounds), &["--step-kind", kind]).0;
    assert_eq!([status("prefill"), status("decode")], [0, 3]);
}

#[test]
fn a_size_that_falls_out_of_the_graph_is_slower_however_rare() {
    let rounds = [&[Round::Decode(8); 200][..], &[Round::Decode(24); 3]].concat();
    let (wide, narrow) =
        (Server::default(), Server { graphs: Graphs::Whole(16), ..Server::default() });
    let (status, result) = compare((&wide, &rounds), (&narrow, &rounds), &[]);
    assert_eq!(status, 3);
    assert_says(&result["summary"], &["Slower", "decode at batch size 24"]);
}

#[test]
fn without_equal_sizes_the_gate_does_not_pass_and_a_smaller_batch_that_is_slower_is_a_regression() {
    let (server, slower) = (Server::default(), Server { decode_factor: 2.0, ..Server::default() });
    let (small, large) = ([Round::Decode(8); 6], [Round::Decode(32); 6]);
    let (status, unjudged) = compare((&server, &small), (&server, &large), &[]);
    assert_eq!((status, &unjudged["verdict"]), (3, &"inconclusive".into()));
    assert_says(&unjudged["reasons"], &["same kind and size", "same load"]);
    assert_eq!(compare((&server, &large), (&slower, &small), &[]).1["verdict"], "slower");
}
