//! A transformer's training step, kernel by kernel.

use std::cell::RefCell;
use std::collections::BTreeMap;

use tempfile::TempDir;

use crate::synthetic::{Collective, Job, Kernel};

#[derive(Clone, Copy)]
pub struct Transformer {
    pub layers: usize,
    pub micro_batches: usize,
    pub recomputes: bool,
    pub has_experts: bool,
    /// Whether q, k and v are three products.
    pub splits_qkv: bool,
    /// The operations that are written as plain operators.
    pub unfused: &'static [&'static str],
    /// Whether the capture keeps its host events, with modules and autograd's nodes.
    pub has_host: bool,
    /// A layer, and the factor on its MLP's time.
    pub slow_layer: Option<(usize, f64)>,
    /// A pipeline's first stage has no head, and runs all forward passes first.
    pub is_first_stage: bool,
    /// Whether the forward pass's products are fused with their collectives.
    pub fuses_collectives: bool,
    /// How many pieces the head and the loss are taken in.
    pub loss_chunks: usize,
    /// Whether the optimizer has products, as Muon does.
    pub orthogonalises: bool,
    /// Without it there are only forward passes, with their loss.
    pub trains: bool,
}

impl Default for Transformer {
    fn default() -> Self {
        Self {
            layers: 4,
            micro_batches: 2,
            recomputes: false,
            has_experts: false,
            splits_qkv: false,
            unfused: &[],
            has_host: false,
            slow_layer: None,
            is_first_stage: false,
            fuses_collectives: false,
            loss_chunks: 1,
            orthogonalises: false,
            trains: true,
        }
    }
}

/// Microseconds per step by phase, part and `layer N`, and FLOPs under `flops` and `repeated flops`.
pub type Truth = BTreeMap<String, f64>;

/// A kernel and its part.
type Work = Vec<(&'static str, Kernel)>;

const STEPS: u32 = 2;

fn vectors(part: &'static str, kernels: &[(&str, f64)]) -> Work {
    kernels.iter().map(|&(name, time)| (part, Kernel::vector(name, time))).collect()
}

fn products(part: &'static str, count: usize, time: f64) -> Work {
    vec![(part, Kernel::cube("MatMulV2", time)); count]
}

impl Transformer {
    fn either(&self, name: &str, plain: Work, fused: Work) -> Work {
        if self.unfused.contains(&name) { plain } else { fused }
    }

    fn norm(&self) -> Work {
        let plain = [
            ("Cast", 90.0),
            ("Pows", 110.0),
            ("ReduceMean", 70.0),
            ("Add", 4.0),
            ("Rsqrt", 4.0),
            ("Mul", 120.0),
            ("Cast", 90.0),
            ("Mul", 100.0),
        ];
        self.either("RMSNorm", vectors("norms", &plain), vectors("norms", &[("RmsNorm", 120.0)]))
    }

    fn attention(&self) -> Work {
        let part = "attention";
        let rope = [
            ("Mul", 100.0),
            ("Slice", 40.0),
            ("Neg", 50.0),
            ("Slice", 40.0),
            ("ConcatD", 80.0),
            ("Mul", 100.0),
            ("Add", 110.0),
        ];
        let tables = [
            ("Cos", 90.0),
            ("Mul", 50.0),
            ("Cast", 30.0),
            ("Sin", 90.0),
            ("Mul", 50.0),
            ("Cast", 30.0),
        ];
        let batch = vec![(part, Kernel::cube("BatchMatMulV2", 700.0))];
        let scores = vectors(part, &[("Mul", 500.0), ("MaskedFill", 500.0), ("SoftmaxV2", 600.0)]);
        [
            products(part, if self.splits_qkv { 3 } else { 1 }, 600.0),
            self.either("cosines", vectors(part, &tables), Vec::new()),
            self.either(
                "RoPE",
                vectors(part, &rope),
                vectors(part, &[("RotaryPositionEmbedding", 110.0)]),
            ),
            self.either(
                "Attention",
                [batch.clone(), scores, batch].concat(),
                vectors(part, &[("FlashAttentionScore", 2000.0)]),
            ),
            products(part, 1, 610.0),
            vectors(part, &[("Add", 50.0)]),
        ]
        .concat()
    }

    fn mlp(&self, layer: usize, is_backward: bool) -> Work {
        let factor = self.slow_layer.filter(|it| it.0 == layer).map_or(1.0, |it| it.1);
        let (part, each) =
            (if self.has_experts { "experts" } else { "mlp" }, 1 + usize::from(is_backward));
        let product = match self.has_experts {
            true => vectors(part, &vec![("GroupedMatmul", 900.0 * factor); each]),
            false => products(part, each, 900.0 * factor),
        };
        let plain =
            vectors(part, &[("Slice", 150.0), ("Swish", 160.0), ("Slice", 150.0), ("Mul", 200.0)]);
        let activation = match is_backward {
            true => vectors(part, &[("SwiGluGrad", 300.0)]),
            false => self.either("SwiGLU", plain, vectors(part, &[("SwiGlu", 200.0)])),
        };
        let residual = vectors(part, &[("Add", 50.0)][..usize::from(!is_backward)]);
        [product.clone(), activation, product, residual].concat()
    }

    fn backward_layer(&self, layer: usize) -> Work {
        let norm = vectors("norms", &[("RmsNormGrad", 210.0)]);
        [
            self.mlp(layer, true),
            norm.clone(),
            products("attention", 2, 610.0),
            vectors("attention", &[("FlashAttentionScoreGrad", 5000.0)]),
            products("attention", if self.splits_qkv { 6 } else { 2 }, 600.0),
            norm,
        ]
        .concat()
    }

    fn loss(&self) -> [Work; 2] {
        let forward = [
            ("Cast", 2000.0),
            ("ArgMaxWithValue", 1000.0),
            ("Sub", 2500.0),
            ("Exp", 3000.0),
            ("ReduceSum", 1000.0),
            ("RealDiv", 2500.0),
        ];
        let plain = [
            vectors("loss", &forward),
            vectors("loss", &[("Fill", 1.0), ("Mul", 2500.0), ("Cast", 2000.0)]),
        ];
        let fused = [
            vectors("loss", &[("CrossEntropyLoss", 3000.0)]),
            vectors("loss", &[("Fill", 1.0), ("CrossEntropyLossGrad", 2500.0)]),
        ];
        [0, 1].map(|at| self.either("Cross-entropy", plain[at].clone(), fused[at].clone()))
    }

    fn optimizer(&self) -> Work {
        // Each takes 100 µs for a tensor that it moves.
        let plain = [
            ("Mul", 200.0),
            ("Lerp", 300.0),
            ("Mul", 200.0),
            ("Addcmul", 300.0),
            ("Sqrt", 200.0),
            ("RealDiv", 200.0),
            ("Add", 200.0),
            ("Addcdiv", 400.0),
        ];
        let update = self.either(
            "Adam",
            vectors("optimizer", &plain),
            vectors("optimizer", &[("ApplyAdamWV2", 700.0)]),
        );
        let norm = vectors("optimizer", &[("LpNormV2", 80.0), ("Other", 1.0)]);
        let muon = products("optimizer", 15 * usize::from(self.orthogonalises), 500.0);
        [norm, muon, vec![update; 6].concat()].concat()
    }

    pub fn capture(&self) -> (TempDir, Truth) {
        let (job, truth) = self.play();
        let folder = tempfile::tempdir().unwrap();
        job.write(folder.path());
        if !self.has_host {
            std::fs::remove_file(folder.path().join("ASCEND_PROFILER_OUTPUT/trace_view.json"))
                .unwrap();
        }
        (folder, truth)
    }

    fn play(&self) -> (Job, Truth) {
        let player = Player { model: *self, truth: RefCell::default() };
        let hand_over = |job: &mut Job| {
            if self.is_first_stage {
                job.communicate(&Collective { kind: "send", ..Collective::all_reduce(1 << 20) });
            }
        };
        let job = Job::steps(STEPS, |job, _| {
            let passes = (0..2 * self.micro_batches).map(|at| match self.is_first_stage {
                true => at < self.micro_batches,
                false => at % 2 == 0,
            });
            for is_forward in passes {
                if is_forward {
                    player.forward(job)
                } else if self.trains {
                    player.backward(job)
                }
                hand_over(job);
            }
            if self.trains {
                job.within("Optimizer.step#AdamW.step", |job| {
                    player.run(job, "optimizer", None, self.optimizer())
                });
            }
        });
        (job, player.truth.into_inner())
    }
}

struct Player {
    model: Transformer,
    truth: RefCell<Truth>,
}

impl Player {
    fn run(&self, job: &mut Job, phase: &str, layer: Option<usize>, work: Work) {
        for (part, mut kernel) in work {
            let mut truth = self.truth.borrow_mut();
            let mut add = |key: String, amount: f64| {
                *truth.entry(key).or_default() += amount / f64::from(STEPS)
            };
            let names = [format!("phase {phase}"), format!("part {part}")];
            names
                .into_iter()
                .chain(layer.map(|it| format!("layer {it}")))
                .for_each(|key| add(key, kernel.time));
            if kernel.op_type == "MatMulV2" {
                let key = if phase == "recomputation" { "repeated flops" } else { "flops" };
                add(key.into(), 2.0 * 4096_f64.powi(3));
            }
            if kernel.op_type == "MatMulV2" && phase == "forward" && self.model.fuses_collectives {
                let fused = Kernel::cube("AllGatherMatmul", kernel.time);
                kernel = fused.shapes("512,4096;4096,4096", "4096,4096");
            }
            match phase {
                "backward" => job.within("autograd::engine::evaluate_function: Node", |job| {
                    _ = job.run("aten::op", &kernel)
                }),
                _ => job.run("aten::op", &kernel),
            };
        }
    }

    fn layer(&self, job: &mut Job, phase: &str, layer: usize) {
        let it = &self.model;
        let mlp = if it.has_experts { "SparseMoeBlock" } else { "MLP" };
        let modules = [
            ("RMSNorm", it.norm()),
            ("Attention", it.attention()),
            ("RMSNorm", it.norm()),
            (mlp, it.mlp(layer, false)),
        ];
        job.frame(&format!("nn.Module: DecoderLayer_{layer}"), |job| {
            for (class, work) in modules {
                job.frame(&format!("nn.Module: {class}_{layer}"), |job| {
                    self.run(job, phase, Some(layer), work)
                });
            }
        });
    }

    fn forward(&self, job: &mut Job) {
        let it = &self.model;
        let table = Kernel::vector("GatherV2", 60.0).shapes("151936,4096;4096;1", "4096,4096");
        self.run(job, "forward", None, vec![("embedding", table)]);
        (0..it.layers).for_each(|layer| self.layer(job, "forward", layer));
        if !it.is_first_stage {
            let [loss, _] = it.loss();
            let chunks = vec![[products("head", 1, 4000.0), loss].concat(); it.loss_chunks];
            self.run(job, "forward", None, [it.norm(), chunks.concat()].concat());
        }
    }

    fn backward(&self, job: &mut Job) {
        let it = &self.model;
        if !it.is_first_stage {
            let ([_, loss], norm) = (it.loss(), vectors("norms", &[("RmsNormGrad", 210.0)]));
            self.run(job, "backward", None, [loss, products("head", 2, 4000.0), norm].concat());
        }
        for layer in (0..it.layers).rev() {
            if it.recomputes {
                job.within("autograd::engine::evaluate_function: Node", |job| {
                    self.layer(job, "recomputation", layer)
                });
            }
            self.run(job, "backward", Some(layer), it.backward_layer(layer));
        }
        self.run(job, "backward", None, vectors("embedding", &[("EmbeddingDenseGradV2", 300.0)]));
    }
}
