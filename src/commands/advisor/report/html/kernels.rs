//! The tables of kernels by class, by type and by shape.

use super::View;
use crate::base::stats::{ratio, round_to};
use crate::base::table::{Cell, Table, row};
use crate::base::text::{Phrase, percent};
use crate::base::time::Nanos;
use crate::config::KernelClass;
use crate::digest::charts::{Kernels, Ranking, Usage};
use crate::output::html::DataTable;

pub const TYPE: Phrase = Phrase("Type", "类型");
pub const SHAPES: Phrase = Phrase("Input shapes", "输入 shape");
pub const DATA_TYPES: Phrase = Phrase("Data types", "数据类型");
pub const TIME: Phrase = Phrase("Time per step", "每 step 耗时");
const CLASS: Phrase = Phrase("Class", "类别");
const FIGURES: [Phrase; 5] = [
    Phrase("Calls per step", "每 step 次数"),
    Phrase("Mean", "平均"),
    Phrase("Longest", "最长"),
    TIME,
    Phrase("Of all kernels", "占 kernel 总耗时"),
];

pub fn tables(view: View, kernels: &Kernels) -> Vec<DataTable> {
    let total: Nanos = kernels.classes.rows.iter().map(|usage| usage.time).sum();
    let table =
        |title, ranking: &Ranking, headers: &[Phrase], cells: &dyn Fn(&Usage) -> Vec<Cell>| {
            let mut table =
                Table::new(headers.iter().chain(&FIGURES).map(|it| it.get(view.language)));
            for usage in &ranking.rows {
                let figures = row![
                    round_to(ratio(usage.calls as f64, kernels.steps as f64), 2),
                    usage.time.per(usage.calls).to_string(),
                    usage.longest.to_string(),
                    usage.time.per(kernels.steps).to_string(),
                    percent(usage.time.share_of(total)),
                ];
                table.push(cells(usage).into_iter().chain(figures));
            }
            view.data_table(title, &table, ranking.omitted).with_bars(table.headers.len() - 1)
        };
    if kernels.classes.rows.is_empty() {
        return Vec::new();
    }
    let class = |usage: &Usage| class_label(usage.class).get(view.language);
    let mut tables = vec![
        table(Phrase("By class", "按类别"), &kernels.classes, &[CLASS], &|it| row![class(it)]),
        table(
            Phrase("By type", "按类型"),
            &kernels.types,
            &[TYPE, Phrase("Core", "核类型")],
            &|it| row![it.op_type.as_str(), it.core.as_str()],
        ),
    ];
    if kernels.shapes.rows.iter().any(|usage| !usage.shapes.is_empty()) {
        tables.push(table(
            Phrase("By shape", "按 shape"),
            &kernels.shapes,
            &[TYPE, SHAPES, DATA_TYPES],
            &|it| row![it.op_type.as_str(), it.shapes.as_str(), it.data_types.as_str()],
        ));
    }
    tables
}

fn class_label(class: KernelClass) -> Phrase {
    match class {
        KernelClass::FlashAttention => Phrase("Flash attention", "Flash Attention"),
        KernelClass::PagedAttention => Phrase("Paged attention", "Paged Attention"),
        KernelClass::Conv => Phrase("Convolution", "卷积"),
        KernelClass::Matmul => Phrase("Matrix product", "矩阵乘"),
        KernelClass::FusedCommunication => Phrase("Fused with a collective", "通算融合"),
        KernelClass::Vector => Phrase("Vector", "向量计算"),
        KernelClass::TensorMove => Phrase("Tensor move", "张量搬运"),
        KernelClass::OtherCube => Phrase("Other cube", "其他 Cube"),
        KernelClass::Other => Phrase("Other", "其他"),
    }
}
