//! A chart on a sheet.

use rust_xlsxwriter::{Chart, ChartFormat, ChartLegendPosition, ChartSolidFill, ChartType, Color};

const MAX_CHARTED_ROWS: usize = 1024;

/// A chart with a column for each row of a sheet.
pub struct StackedColumns {
    pub title: String,
    /// The name of the sheet that has the figures, and how many rows it has.
    pub source: (String, usize),
    pub label_column: usize,
    /// From the bottom up: a column of that sheet, its name and its colour.
    pub series: Vec<(usize, String, u32)>,
}

impl StackedColumns {
    pub(super) fn draw(&self) -> Chart {
        let (sheet, rows) = (self.source.0.as_str(), self.source.1.min(MAX_CHARTED_ROWS));
        let cells = |column: usize| (sheet, 1, column as u16, rows as u32, column as u16);
        let mut chart = Chart::new(ChartType::ColumnStacked);
        for (column, name, colour) in &self.series {
            let mut fill = ChartSolidFill::new();
            (chart.add_series().set_name(name).set_gap(40))
                .set_categories(cells(self.label_column))
                .set_values(cells(*column))
                .set_format(ChartFormat::new().set_solid_fill(fill.set_color(Color::RGB(*colour))));
        }
        let part = (rows < self.source.1).then(|| format!(" ({rows} / {})", self.source.1));
        chart.title().set_name(&(self.title.clone() + &part.unwrap_or_default()));
        chart.y_axis().set_num_format("#,##0");
        chart.legend().set_position(ChartLegendPosition::Right);
        chart.set_width(820).set_height(420);
        chart
    }
}
