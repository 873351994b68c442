use super::*;
use crate::config::KernelClass;

/// The kernels run after the healthy work, so the host is ahead of them.
fn with_kernels(count: usize, kernels: &[Kernel]) -> Job {
    Job::steps(3, |job, _| {
        healthy_work(job.clock(1800));
        job.at("layer.py(5): forward");
        kernels
            .iter()
            .cycle()
            .take(count * kernels.len())
            .for_each(|kernel| _ = job.run("custom::op", kernel));
    })
}

fn report(count: usize, kernel: Kernel) -> Report {
    report_on(&with_kernels(count, &[kernel]))
}

/// `count` launches in all, each of which takes the host `time`.
fn launched_slowly(kernels: &[Kernel], count: usize, time: f64) -> Report {
    let launches = || kernels.iter().cycle().take(count);
    report_on(&planted(|job| launches().for_each(|it| _ = job.run_slowly("custom::op", time, it))))
}

fn on_ai_cpu(op_type: &str, time: f64) -> Kernel {
    Kernel { core: "AI_CPU", blocks: 1, ..Kernel::vector(op_type, time).pipes(&[]) }
}

/// With the clock too, the chip's peak is known: 354 TFLOP/s, and at least 800 GB/s.
fn report_at_peak(count: usize, kernel: Kernel) -> Report {
    let good = Kernel::cube("MatMulV2", 480.0);
    let job = Job::steps(3, |job, _| {
        (0..40).for_each(|_| _ = job.run("aten::mm", &good));
        (0..count).for_each(|_| _ = job.run("custom::op", &kernel));
    });
    report_with(&job, &format!("{CHIP}megahertz = 1800"), |_| {})
}

fn attention(op_type: &str, time: f64, length: u32, size: u32) -> Kernel {
    let (query, statistics) = (format!("1,8,{length},{size}"), format!("1,8,{length},8"));
    Kernel {
        core: "MIX_AIC",
        ..Kernel::cube(op_type, time).shapes(
            &format!("{query};{query};{query}"),
            &format!("{statistics};{statistics};{query}"),
        )
    }
}

#[test]
fn aicpu_few_and_slow_or_many_and_quick() {
    let doubles = report(1, Kernel { data_type: "DOUBLE", ..on_ai_cpu("Sort", 9_000.0) });
    let found = assert_first(&doubles, "aicpu", 9_000.0);
    assert_eq!(
        (fact(found, "likely_cause"), found.evidence[0].source.as_deref()),
        ("float64".into(), Some("/src/layer.py(5): forward"))
    );
    assert!(
        assert_first(&report(200, on_ai_cpu("IndexPut", 10.0)), "aicpu", 2_000.0).advice[0]
            .en
            .contains("masked_fill")
    );
    for harmless in [on_ai_cpu("Sort", 1.26), on_ai_cpu("allreduceAicpuKernel", 9_000.0)] {
        assert_clean(&report(1, harmless), "aicpu");
    }
}

#[test]
fn a_kernel_that_another_stream_hides_saves_only_in_the_upper_bound() {
    let report = report(1, Kernel { stream: 3, ..on_ai_cpu("Sort", 9_000.0) });
    let found = finding(&report, "aicpu").unwrap();
    assert_eq!(
        (found.priority, found.saving.unwrap().0, found.saving_max.unwrap().micros()),
        (Priority::Info, 0, 9_000.0)
    );
    assert_eq!(report.profiles[0].steps[0].computing.micros(), 22_000.0);
}

#[test]
fn frequency_weights_by_time_and_ignores_dips_while_idle() {
    let throttled =
        planted(|job| _ = job.run("aten::mm", &Kernel::cube("MatMulV2", 4_000.0)).clock(900));
    assert!(
        assert_first(&report_on(&throttled), "frequency", 11_000.0)
            .detail
            .en
            .contains("highest sample")
    );
    let always_low = report_with(&planted(|_| {}), "[chip]\nmegahertz = 2400", |_| {});
    assert_eq!(fact(assert_first(&always_low, "frequency", 5_500.0), "drop"), "0.25");
    let idle_dip = planted(|job| _ = job.python(1.0).clock(800).python(100.0).clock(1800));
    assert_clean(&report_on(&idle_dip), "frequency");
}

#[test]
fn layout_conversion_by_type_or_by_operator() {
    let found = report(4, Kernel::vector("TransData", 1_000.0).pipes(&[("aiv_mte2", 0.3)]));
    assert_eq!(
        assert_first(&found, "layout_conversion", 4_000.0).evidence[0].name.en,
        "TransData in custom::op"
    );
    assert_eq!(saving(&found, "op_bound") + saving(&found, "aicore_vector"), 0.0);
    let copies = Job::steps(3, |job, _| {
        healthy_work(job);
        (0..100).for_each(|_| _ = job.run("aten::contiguous", &Kernel::vector("Slice", 30.0)));
    });
    assert_first(&report_on(&copies), "layout_conversion", 3_000.0);
}

#[test]
fn block_dim_uses_the_kernels_own_cores_and_ignores_small_ones() {
    let faulty = report(1, Kernel { blocks: 12, ..Kernel::vector("Sum", 8_000.0) });
    assert_first(&faulty, "block_dim", 6_000.0);
    let faulty = report(100, Kernel { core: "MIX_AIC", blocks: 30, ..Kernel::cube("Fused", 80.0) });
    assert_first(&faulty, "block_dim", 3_000.0);
    for harmless in [
        Kernel { blocks: 1, ..Kernel::vector("Sum", 15.0) },
        Kernel { core: "MIX_AIC", ..Kernel::cube("Fused", 900.0) },
    ] {
        assert_clean(&report(1, harmless), "block_dim");
    }
}

#[test]
fn block_dim_reads_the_device_information_and_the_newer_header() {
    let job = with_kernels(1, &[Kernel { blocks: 10, ..Kernel::cube("Fused", 8_000.0) }]);
    let report = report_with(&job, "", |folder| {
        let device = folder.join("PROF_000001_20260101000000000_X/device_0");
        std::fs::create_dir_all(&device).unwrap();
        let info = r#"{"DeviceInfo": [{"ai_core_num": 24, "aiv_num": 48}]}"#;
        std::fs::write(device.join("info.json.0"), info).unwrap();
        let table = folder.join("ASCEND_PROFILER_OUTPUT/kernel_details.csv");
        let renamed = std::fs::read_to_string(&table).unwrap().replace("Block Dim", "Block Num");
        std::fs::write(&table, renamed).unwrap();
    });
    assert_first(&report, "block_dim", 8_000.0 * 14.0 / 24.0);
}

#[test]
fn op_bound_judges_every_pipe_of_long_kernels() {
    let idle = report(
        1,
        Kernel::vector("Gather", 10_000.0).pipes(&[("aiv_scalar", 0.4), ("aiv_vec", 0.1)]),
    );
    assert_eq!(fact(assert_first(&idle, "op_bound", 6_000.0), "busiest_pipe"), "scalar");
    assert!(
        crate::commands::advisor::report::tuning::render(&idle)
            .unwrap()
            .contains("aclnnGather_Gather")
    );
    assert_eq!(saving(&idle, "aicore_vector"), 0.0);
    let faulty = report(200, Kernel::cube("Fused", 40.0).pipes(&[("aic_mac", 0.5)]));
    assert_first(&faulty, "op_bound", 4_000.0);
    let busy = [
        Kernel::vector("Copy", 900.0).pipes(&[("aiv_mte2", 0.95)]),
        Kernel::cube("Fused", 900.0).pipes(&[("aic_fixpipe", 0.9)]),
    ];
    for harmless in
        busy.into_iter().chain([Kernel::vector("Gather", 10.0).pipes(&[("aiv_vec", 0.1)])])
    {
        assert_clean(&report(1, harmless), "op_bound");
    }
}

#[test]
fn a_product_without_the_cube_is_priced_at_a_good_kernel() {
    // 2·2048³ operations need 69 µs at 70% of the peak.
    let product =
        Kernel::vector("MatmulCustom", 80_000.0).shapes("2048,2048;2048,2048", "2048,2048");
    let report = report_at_peak(1, product.pipes(&[("aiv_scalar", 0.99)]));
    let found = assert_first(&report, "cube_unused", 79_926.0);
    assert!(fact(found, "limit") == "scalar" && found.advice[0].en.contains("tl.dot"));
    assert_clean(&report, "scalar_bound");
    // One row times a matrix is bound by memory on any unit.
    let row = Kernel::vector("MatmulCustom", 45.0).shapes("1,4096;4096,4096", "1,4096");
    assert_clean(&report_at_peak(1, row), "cube_unused");
}

#[test]
fn scalar_bound_with_or_without_shapes_and_by_type() {
    let triton = Kernel::vector("fused_gate", 60_000.0).shapes("N/A", "N/A");
    let slow = report(1, triton.pipes(&[("aiv_scalar", 0.85), ("aiv_vec", 0.04)]));
    assert_first(&slow, "scalar_bound", 51_000.0);
    let wide =
        Kernel { data_type: "INT64", ..Kernel::vector("FloorMod", 15.0).shapes("4096", "4096") };
    let wide = report(400, wide.pipes(&[("aiv_scalar", 0.99)]));
    assert!(assert_first(&wide, "scalar_bound", 4_000.0).advice[0].en.contains("int32"));
    let waiting = attention("FlashAttentionScore", 900.0, 4096, 128)
        .pipes(&[("aic_scalar", 0.97), ("aiv_vec", 0.45)]);
    let starting = Kernel::vector("Cast", 3.0).pipes(&[("aiv_scalar", 0.9)]);
    for harmless in [waiting, starting] {
        assert_clean(&report(1, harmless), "scalar_bound");
    }
}

#[test]
fn far_too_many_blocks_come_before_a_busy_load_pipe() {
    let product = Kernel::cube("matmul_kernel", 2_413.0).shapes("1024,1024;1024,1024", "1024,1024");
    let product = Kernel { blocks: 4096, ..product.pipes(&[("aic_mac", 0.1), ("aic_mte2", 0.92)]) };
    let report = report_at_peak(1, product);
    assert_eq!(fact(assert_first(&report, "block_dim", 2_397.0), "tflops"), "0.89");
    ["aicore_cube", "roofline", "op_bound"].iter().for_each(|check| assert_clean(&report, check));
}

#[test]
fn a_kernel_near_its_roof_has_no_fault_whatever_its_pipes_and_blocks() {
    let good = Kernel::cube("MatMulV3", 520.0).shapes("4096,4224;4224,4096", "4096,4096");
    let copy = Kernel { blocks: 24, ..Kernel::vector("TensorMove", 90.0) };
    for kernel in [good.pipes(&[("aic_mac", 0.78)]), copy.pipes(&[("aiv_mte2", 0.55)])] {
        let report = report_at_peak(8, kernel);
        ["aicore_cube", "roofline", "op_bound", "block_dim"]
            .iter()
            .for_each(|it| assert_clean(&report, it));
    }
}

#[test]
fn unaligned_shapes_count_where_the_kernel_is_slow() {
    let odd = |data_type| {
        let product = Kernel::cube("MatMulV3", 9_000.0).shapes("4096,4224;4224,4096", "4096,4096");
        report_at_peak(
            1,
            Kernel { data_type, ..product.pipes(&[("aic_mac", 0.2), ("aic_mte2", 0.9)]) },
        )
    };
    // 2·4096²·4224 operations need 572 µs at 70% of the peak. 4224 floats are 33 times 512 bytes.
    assert_eq!(
        fact(assert_first(&odd("FLOAT16"), "aicore_cube", 8_423.0), "standing"),
        "unaligned"
    );
    assert_clean(&odd("FLOAT"), "aicore_cube");
    let short = Kernel { data_type: "FLOAT", ..attention("FlashAttentionScore", 900.0, 77, 128) };
    let report = report_at_peak(1, short.pipes(&[("aic_mac", 0.1), ("aiv_vec", 0.4)]));
    assert!(assert_first(&report, "aicore_fa", 893.0).detail.en.contains("sequence length of 77"));
}

#[test]
fn launch_bound_kernels_lose_their_start_in_the_check_of_their_kind() {
    let product = Kernel::cube("BatchMatMul", 10.0).shapes("8,256,256;8,256,256", "8,256,256");
    let kinds = [
        ("aicore_cube", product.pipes(&[("aic_mac", 0.3)])),
        (
            "aicore_fa",
            attention("FlashAttentionScoreGrad", 10.0, 128, 128).pipes(&[("aiv_vec", 0.3)]),
        ),
        ("aicore_vector", Kernel::vector("Mul", 10.0).pipes(&[("aiv_vec", 0.25)])),
    ];
    for (check, kernel) in kinds {
        assert_eq!(fact(assert_first(&report(400, kernel), check, 2_000.0), "limit"), "launch");
    }
    let rare = report(1, Kernel::vector("Mul", 10.0).pipes(&[("aiv_vec", 0.1)]));
    assert_clean(&rare, "aicore_vector");
}

#[test]
fn roofline_needs_a_peak_and_names_the_waste() {
    assert!(reason(&report_on(&planted(|_| {})), "roofline").contains("[chip] tflops"));
    // The healthy products reach 34.4 TFLOP/s, a quarter of this.
    let chip = "[chip]\nmemory_gb_per_s = 1000\ntflops = { float16 = 137.44 }";
    let against_peak = report_with(&planted(|_| {}), chip, |_| {});
    let found = assert_first(&against_peak, "roofline", 20_000.0 * (1.0 - 0.25 / 0.7));
    assert_eq!([fact(found, "efficiency"), fact(found, "limit")], ["0.25", "cube"]);
    let lenient = format!("{chip}\n[checks.roofline]\nefficiency = 0.2");
    assert_clean(&report_with(&planted(|_| {}), &lenient, |_| {}), "roofline");

    // 67 MB need 120 µs at 70% of 800 GB/s.
    let copy = report_at_peak(1, Kernel::vector("Relu", 3_000.0).pipes(&[("aiv_mte2", 0.95)]));
    assert_eq!(fact(assert_first(&copy, "roofline", 2_875.0), "limit"), "memory");
}

#[test]
fn a_kernel_that_dominates_the_step_is_a_finding_without_a_price() {
    let custom = Kernel::vector("my_scan", 60_000.0).shapes("N/A", "N/A");
    let report = report(1, custom.clone());
    let found = finding(&report, "dominant_kernel").unwrap();
    assert_eq!((&*found.title.en, found.saving), ("my_scan takes 73% of the step", None));
    assert!(found.advice[0].en.contains("msprof op"));
    // A fault that cannot be priced earns a priority by its share.
    let scattered = Kernel { blocks: 480_000, ..custom.pipes(&[("aiv_mte2", 0.5)]) };
    let report = report_on(&with_kernels(1, &[scattered]));
    let found = finding(&report, "block_dim").unwrap();
    assert_eq!((found.priority, found.saving), (Priority::Medium, None));
}

#[test]
fn graph_fusion_for_a_chain_or_a_join() {
    let report_for = |nodes: &[(&str, &str, &str, f64)]| {
        let kernels: Vec<Kernel> = nodes
            .iter()
            .map(|&(name, _, _, time)| Kernel { name: name.into(), ..Kernel::vector("Node", time) })
            .collect();
        let node = |(name, op_type, inputs, _): &(&str, &str, &str, f64)| {
            let inputs: String =
                inputs.split_whitespace().map(|input| format!("input: \"{input}:0\" ")).collect();
            format!("op {{ name: \"{name}\" type: \"{op_type}\" {inputs}}}\n")
        };
        let dump =
            format!("graph {{ name: \"g\"\n{}}}", nodes.iter().map(node).collect::<String>());
        report_with(&with_kernels(1, &kernels), CHIP, |folder| {
            std::fs::write(folder.join("ge_proto_Build.txt"), dump).unwrap()
        })
    };
    let chain = report_for(&[
        ("c", "Conv2D", "", 5_000.0),
        ("k", "Cast", "c", 2_000.0),
        ("s", "Softmax", "k", 900.0),
    ]);
    assert_eq!(fact(assert_first(&chain, "graph_fusion", 2_000.0), "structure"), "Conv2D, Cast");
    let join = report_for(&[
        ("a", "TransData", "", 700.0),
        ("b", "TransData", "", 800.0),
        ("f", "Conv2DBackpropFilter", "a b", 5_000.0),
    ]);
    assert_first(&join, "graph_fusion", 1_500.0);
}

#[test]
fn fusible_ops_host_bound_runs_are_counted_once() {
    let kernels = ["Sin", "Cos", "Neg"].map(|op_type| Kernel::vector(op_type, 10.0));
    let report = launched_slowly(&kernels, 90, 110.0);
    // Ten runs of nine kernels: eight gaps of 100 µs and eight kernels go from each.
    let found = assert_first(&report, "fusible_ops", 8_800.0);
    assert!(
        found.time.micros() <= 9_900.0
            && fact(found, "host_bound") == "yes"
            && found.evidence[0].name.en.starts_with("Sin > Cos > Neg")
    );
    assert!(saving(&report, "host_bound") <= 1_100.0);
}

#[test]
fn fusible_ops_memory_bound_vector_runs() {
    let moving =
        |op_type| Kernel::vector(op_type, 100.0).pipes(&[("aiv_mte2", 0.85), ("aiv_mte3", 0.1)]);
    let report = report_on(&with_kernels(
        8,
        &[moving("Sub"), moving("Exp"), moving("Div"), Kernel::cube("MatMulV2", 4_000.0)],
    ));
    assert_eq!(fact(assert_first(&report, "fusible_ops", 1_600.0), "memory_bound"), "yes");
    let busy = ["Sin", "Cos", "Neg"].map(|op_type| Kernel::vector(op_type, 100.0));
    assert_clean(&report_on(&with_kernels(20, &busy)), "fusible_ops");
}

#[test]
fn step_jitter_prices_extra_computing() {
    for (slow_steps, extra) in [(&[4][..], 60_000.0), (&[2, 5], 12_000.0)] {
        let report = report_on(&Job::steps(6, |job, step| {
            healthy_work(job);
            job.run(
                "aten::sort",
                &Kernel::vector(
                    "Sort",
                    if slow_steps.contains(&step) { 100.0 + extra } else { 100.0 },
                ),
            );
        }));
        assert_eq!(
            fact(
                assert_first(&report, "step_jitter", extra * slow_steps.len() as f64 / 6.0),
                "cause"
            ),
            "compute"
        );
    }
}

#[test]
fn classes_cover_every_kernel_and_can_be_configured() {
    let custom = Kernel {
        name: "_Z9my_kernelPf".into(),
        core: "N/A",
        ..Kernel::vector("N/A", 700.0).shapes("N/A", "N/A").pipes(&[])
    };
    let job = with_kernels(
        1,
        &[
            Kernel::cube("PagedAttention", 300.0),
            Kernel::cube("GroupedMatmul", 200.0),
            Kernel { core: "AI_CPU", ..custom },
        ],
    );
    let class = |report: &Report, class| report.profiles[0].overall.classes[&class].micros();
    let report = report_on(&job);
    assert_eq!(
        [KernelClass::Matmul, KernelClass::Vector, KernelClass::PagedAttention, KernelClass::Other]
            .map(|c| class(&report, c)),
        [20_200.0, 2_000.0, 300.0, 700.0]
    );
    assert_eq!(finding(&report, "overall").unwrap().evidence[0].name.en, "my_kernel(float*)");
    let configured =
        report_with(&job, "[[kernel_class]]\nclass = 'conv'\nnames = ['*MY_KERNEL*']", |_| {});
    assert_eq!(class(&configured, KernelClass::Conv), 700.0);
}

#[test]
fn idle_time_that_two_streams_share_is_claimed_once() {
    let on = |stream, op_types: [&str; 3]| {
        op_types.map(|op_type| Kernel { stream, ..Kernel::vector(op_type, 10.0) })
    };
    let kernels = on(2, ["Sin", "Cos", "Neg"])
        .into_iter()
        .zip(on(3, ["Exp", "Log", "Abs"]))
        .flat_map(<[Kernel; 2]>::from);
    let kernels: Vec<Kernel> = kernels.collect();
    let report = launched_slowly(&kernels, 180, 510.0);
    let (fused, rest) = (saving(&report, "fusible_ops"), saving(&report, "host_bound"));
    assert!(fused > 80_000.0 && fused + rest <= 180.0 * 510.0, "{fused} and {rest}");
}

#[test]
fn step_jitter_does_not_price_a_kernel_that_another_check_has_claimed() {
    let report = report_on(&Job::steps(6, |job, step| {
        healthy_work(job);
        if step == 4 {
            job.run("aten::sort", &on_ai_cpu("Sort", 60_000.0));
        }
    }));
    assert_first(&report, "aicpu", 10_000.0);
    assert_eq!(
        (status(&report, "step_jitter"), saving(&report, "step_jitter")),
        (Status::Fired, 0.0)
    );
}
