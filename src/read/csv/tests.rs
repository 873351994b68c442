use super::*;
use crate::read::limits::MAX_RECORD_BYTES;

type Rows = Vec<(String, i64, i64)>;

fn read(content: &[u8]) -> Result<(Rows, Vec<Warning>)> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("table.csv");
    std::fs::write(&path, content)?;
    let file = CsvFile::open(&InputFile::on_disk(&path)?, &["Name", "Duration"])?;
    let [name, start, duration] = ["Name", "Start Time", "Duration"].map(|c| file.header.find(c));
    let mut rows = Vec::new();
    let warnings = file.for_each_row(|row| {
        let start = row.moment(start)?.ok_or(Rejected::Lacks("Start Time"))?;
        let duration = row.duration(duration)?.ok_or(Rejected::Lacks("Duration"))?;
        rows.push((decode_legacy(row.bytes(name)).into(), start.at.0, duration.0));
        Ok(())
    })?;
    Ok((rows, warnings))
}

const CLEAN: &str = "Name,Start Time(us),Duration(us)\n卷积,1736412474730135.222\t,1055.161\nAdd,1736412474730296.625\t,6.240\n";

#[test]
fn resaved_tables_give_the_clean_result() {
    let utf16 =
        |order: fn(u16) -> [u8; 2], text: &str| text.encode_utf16().flat_map(order).collect();
    let variants: [(&str, Vec<u8>); 17] = [
        ("clean", CLEAN.into()),
        ("byte-order mark", format!("\u{feff}{CLEAN}").into()),
        ("GBK", encoding_rs::GBK.encode(CLEAN).0.into()),
        ("UTF-16", utf16(u16::to_le_bytes, &format!("\u{feff}{CLEAN}"))),
        ("UTF-16 without a mark", utf16(u16::to_be_bytes, CLEAN)),
        ("CRLF", CLEAN.replace('\n', "\r\n").into()),
        ("CR", CLEAN.replace('\n', "\r").into()),
        ("tabs", CLEAN.replace('\t', "").replace(',', "\t").into()),
        ("decimal commas", format!("sep=;\n{}", CLEAN.replace(',', ";").replace('.', ",")).into()),
        (
            "decimal commas beside timestamps kept as text",
            CLEAN
                .replace(',', ";")
                .replace("1055.161", "1055,161")
                .replace("6.240", "6,240")
                .into(),
        ),
        ("units row", CLEAN.replacen('\n', "\ntext,us,us\n", 1).into()),
        ("thousands", CLEAN.replace("1055.161", "\"1,055.161\"").into()),
        ("snake case", CLEAN.replace("Start Time(us)", " START_TIME_us ").into()),
        ("title", format!("Kernels, run 7\n\n{CLEAN}").into()),
        (
            "blank and total rows",
            format!("{CLEAN},,\n\nTotal,,1061.401\n合计,,1\nExported today\n").into(),
        ),
        ("no last line end", CLEAN.trim_end().into()),
        (
            "milliseconds",
            CLEAN
                .replace("ion(us)", "ion(ms)")
                .replace("1055.161", "1.055161")
                .replace("6.240", "0.00624")
                .into(),
        ),
    ];
    for (change, content) in variants {
        let (rows, warnings) = read(&content).unwrap();
        let expected = [
            ("卷积".to_owned(), 1_736_412_474_730_135_222, 1_055_161),
            ("Add".to_owned(), 1_736_412_474_730_296_625, 6_240),
        ];
        assert_eq!((&rows[..], &warnings[..]), (&expected[..], &[][..]), "{change}");
    }
}

#[test]
fn a_number_with_two_readings_is_refused_with_its_line() {
    let error = read(b"Name;Start Time(us);Duration(us)\nAdd;1736412474730135.222;7\nMul;1736412474730296.625;1,234\n").unwrap_err();
    assert!(error.to_string().contains(r#"line 3: in "1,234""#), "{error}");
}

#[test]
fn a_cut_row_and_a_bad_row_are_reported_and_the_rest_is_kept() {
    let (rows, warnings) =
        read(b"Name,Start Time(us),Duration(us)\nA,1,2\nB,N/A,3\nC,4,5,6\nD,17").unwrap();
    assert_eq!(rows, [("A".to_owned(), 1_000, 2_000)]);
    let messages: Vec<&str> = warnings.iter().map(|warning| warning.message.en.as_str()).collect();
    let unusable = "2 rows could not be used; the first, on line 3, has no valid Start Time";
    assert_eq!(messages, [unusable, "the file is cut off in line 5"]);
}

#[test]
fn an_endless_row_is_refused_at_the_limit() {
    let content = [b"Name,Duration\n\"", &vec![b'x'; MAX_RECORD_BYTES + (1 << 20)][..]].concat();
    assert!(read(&content).unwrap_err().to_string().contains("limit of 64 MiB"));
}
