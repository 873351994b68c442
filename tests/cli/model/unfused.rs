//! Well-known operations that are written as plain operators.

use serde_json::Value;

use super::transformer::Transformer;
use crate::advisor_support::{assert_near, list, report};

fn named(report: &Value) -> Vec<&Value> {
    list(report, "findings").iter().filter(|it| it["check"] == "unfused_ops").collect()
}

#[test]
fn each_is_named_alone_with_its_call_and_gains_what_its_fused_twin_does() {
    let cases: [(&[&str], &str); 6] = [
        (&["Cross-entropy"], "npu_cross_entropy_loss"),
        (&["Attention"], "npu_fusion_attention"),
        (&["RMSNorm"], "npu_rms_norm"),
        (&["RoPE"], "npu_rotary_mul"),
        (&["SwiGLU"], "npu_swiglu"),
        (&["Adam"], "fused=True"),
    ];
    for has_host in [false, true] {
        let fused = Transformer { has_host, ..Transformer::default() };
        let healthy = report(fused.capture().0.path());
        assert_eq!(named(&healthy), [] as [&Value; 0]);
        for (unfused, call) in cases {
            let report = report(Transformer { unfused, ..fused }.capture().0.path());
            let [finding] = named(&report)[..] else { panic!("{unfused:?}: {:?}", named(&report)) };
            let said = format!("{} {}", finding["title"], finding["snippet"]);
            assert!(said.contains(unfused[0]) && said.contains(call), "{said}");
            let [slow, fast] =
                [&report, &healthy].map(|it| it["profiles"][0]["step_us"].as_f64().unwrap());
            assert_near(&finding["saving_us"], slow - fast, 0.05 * (slow - fast));
            assert!(list(&report, "findings").iter().all(|it| it["check"] != "fusible_ops"));
        }
    }
}

#[test]
fn a_layer_norm_is_no_rms_norm_and_a_table_without_types_will_do() {
    let block = [
        "aclnnAddmm_MatMulV3Common_MatMulV3",
        "aclnnInplaceCopy_CastAiCore_Cast",
        "aclnnMean_ReduceMeanAiCore_ReduceMean",
        "aclnnSub_SubAiCore_Sub",
        "aclnnPowTensorScalar_PowsAiCore_Pows",
        "aclnnMean_ReduceMeanAiCore_ReduceMean",
        "aclnnAdds_AddAiCore_Add",
        "aclnnRsqrt_RsqrtAiCore_Rsqrt",
        "aclnnMul_MulAiCore_Mul",
        "aclnnInplaceCopy_CastAiCore_Cast",
        "aclnnMul_MulAiCore_Mul",
        "aclnnAdd_AddAiCore_Add",
    ];
    let rows = block.iter().cycle().take(3 * block.len()).zip(0..);
    let rows = rows.map(|(name, at)| format!("1,{name},N/A,N/A,{},20\n", 1000 + 20 * at));
    let header = "Step Id,Name,Type,Accelerator Core,Start Time(us),Duration(us)\n".to_owned();
    let folder = tempfile::tempdir().unwrap();
    let table = folder.path().join("kernel_details.csv");
    std::fs::write(&table, header + &String::from_iter(rows)).unwrap();
    let report = report(&table);
    let [finding] = named(&report)[..] else { panic!("{:?}", named(&report)) };
    assert_eq!(finding["title"], "LayerNorm is not fused");
    assert_near(&finding["saving_us"], 3.0 * 10.0 * 20.0, 1.0);
}

#[test]
fn cosines_and_sines_are_needed_once_in_each_pass() {
    let repeated = Transformer { unfused: &["cosines"], ..Transformer::default() };
    let found = report(repeated.capture().0.path());
    let [finding] = named(&found)[..] else { panic!("{:?}", named(&found)) };
    assert!(finding["title"].as_str().unwrap().ends_with("again in every layer"));
    // Three of the four layers, in two micro-batches.
    assert_near(&finding["saving_us"], 6.0 * 340.0, 1.0);
    assert!(named(&report(Transformer { layers: 2, ..repeated }.capture().0.path())).is_empty());
}
