//! The demo's LLM: three steps on two pipeline stages of one rank each, as kernel tables.

use serde_json::json;

use super::{Collective, Job, Kernel};

const LAYERS: usize = 2;
const TOKENS: f64 = 4096.0;
const HIDDEN: f64 = 2048.0;
const VOCABULARY: f64 = 65536.0;

/// At about 200 TFLOP/s. Going backward, two of them stand for one.
fn products(inner: f64, outer: f64, count: usize) -> Vec<Kernel> {
    let time = (2.0 * TOKENS * inner * outer / 200e6).round();
    let shapes = [format!("{TOKENS},{inner};{outer},{inner}"), format!("{TOKENS},{outer}")];
    vec![Kernel::cube("MatMulV3", time).shapes(&shapes[0], &shapes[1]); count]
}

/// It reads and writes so many bytes for each element, at 1.2 TB/s.
fn vector(op_type: &str, width: f64, bytes: f64) -> Vec<Kernel> {
    let shape = format!("{TOKENS},{width}");
    let kernel =
        Kernel::vector(op_type, (TOKENS * width * bytes / 1.2e6).round()).shapes(&shape, &shape);
    vec![Kernel { data_type: if bytes > 6.0 { "FLOAT" } else { "FLOAT16" }, ..kernel }]
}

fn layer(is_backward: bool) -> Vec<Kernel> {
    let (grad, each, attention) = if is_backward { ("Grad", 2, 2250.0) } else { ("", 1, 900.0) };
    let (heads, norm) = ("1,16,4096,128", vector(&format!("RmsNorm{grad}"), HIDDEN, 4.0));
    let attention = Kernel::cube(&format!("FlashAttentionScore{grad}"), attention);
    let mut parts = [
        norm.clone(),
        products(HIDDEN, 3.0 * HIDDEN, each),
        vec![attention.shapes(&format!("{heads};{heads};{heads};4096,4096"), heads)],
        products(HIDDEN, HIDDEN, each),
        norm,
        products(HIDDEN, 8.0 * HIDDEN, each),
        vector(&format!("SwiGlu{grad}"), 8.0 * HIDDEN, 4.0),
        products(4.0 * HIDDEN, HIDDEN, each),
    ];
    if is_backward {
        parts.reverse();
    }
    parts.concat()
}

/// A stage's forward and backward pass.
fn passes(stage: usize, is_fused: bool) -> [Vec<Kernel>; 2] {
    let [forward, backward] = [false, true].map(|it| vec![layer(it); LAYERS].concat());
    if stage == 0 {
        let table = Kernel::vector("GatherV2", 30.0).shapes("65536,2048;4096;1", "4096,2048");
        return [
            [vec![table], forward].concat(),
            [backward, vector("EmbeddingDenseGradV2", HIDDEN, 6.0)].concat(),
        ];
    }
    let on_logits = |kernels: &[(&str, f64)]| {
        Vec::from_iter(
            kernels.iter().flat_map(|&(op_type, bytes)| vector(op_type, VOCABULARY, bytes)),
        )
    };
    let [loss, gradient] = match is_fused {
        true => {
            [on_logits(&[("CrossEntropyLoss", 6.0)]), on_logits(&[("CrossEntropyLossGrad", 6.0)])]
        }
        false => [
            on_logits(&[
                ("Cast", 6.0),
                ("ArgMaxWithValue", 6.5),
                ("Sub", 8.0),
                ("Exp", 8.0),
                ("ReduceSum", 6.5),
                ("RealDiv", 8.0),
            ]),
            on_logits(&[("Mul", 8.0), ("Cast", 6.0)]),
        ],
    };
    let seed = vec![Kernel::vector("Fill", 2.0).shapes("1", "1")];
    [
        [forward, vector("RmsNorm", HIDDEN, 4.0), products(HIDDEN, VOCABULARY, 1), loss].concat(),
        [
            seed,
            gradient,
            products(HIDDEN, VOCABULARY, 2),
            vector("RmsNormGrad", HIDDEN, 4.0),
            backward,
        ]
        .concat(),
    ]
}

/// What a stage runs before each exchange of a 1F1B schedule with three micro-batches, and then
/// before the all-reduce of the gradients' norm.
fn stretches(stage: usize, is_fused: bool) -> Vec<Vec<Kernel>> {
    let [forward, backward] = passes(stage, is_fused);
    let order = [["F", "F", "BF", "B", "B"], ["", "FB", "FB", "FB", ""]][stage];
    let pass = |letter| if letter == 'F' { forward.clone() } else { backward.clone() };
    order.map(|it| it.chars().flat_map(pass).collect()).into()
}

pub fn stage(rank: u32, is_fused: bool) -> Job {
    let both = [0, 1].map(|stage| stretches(stage, is_fused));
    let mut job = Job::steps(3, |job, step| {
        let noise = [1.0, 1.004, 0.997][step as usize - 1];
        let time = |kernel: &Kernel| (kernel.time * noise).round();
        for at in 0..5 {
            let own = &both[rank as usize][at];
            own.iter().for_each(|it| {
                _ = job.run_slowly("aten::op", 6.0, &Kernel { time: time(it), ..it.clone() })
            });
            let lengths = both.each_ref().map(|it| it[at].iter().map(time).sum::<f64>());
            let (wait, peer) = (lengths[0].max(lengths[1]) - lengths[rank as usize], 1 - rank);
            job.communicate(&match at {
                4 => Collective { wait, peer, transfer: 20.0, ..Collective::all_reduce(512) },
                _ => Collective {
                    kind: "batchSendRecv",
                    wait,
                    peer,
                    transfer: 200.0,
                    ..Collective::all_reduce(16 << 20)
                },
            });
        }
        let update =
            Kernel::vector("ApplyAdamWV2", 1200.0).shapes("67108864;67108864;67108864", "67108864");
        job.run_slowly("aten::op", 6.0, &update).run_slowly("aten::op", 6.0, &update);
    });
    job.rank = rank;
    let group =
        json!({"group_name_0": {"group_name": "pp", "group_rank": rank, "global_ranks": [0, 1]}});
    job.metadata.insert("parallel_group_info".into(), group);
    job
}
