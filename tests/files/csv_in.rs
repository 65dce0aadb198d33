//! Reading CSV as people and programs write it.

use super::{Lake, warnings};
use crate::support::assert_mentions;

const CLEAN: &str = "id,name,price,day\n1,Zoë,1.50,2024-03-04\n2,\"a \"\"b\"\"\",1234.25,\n";
const LOADED: &str =
    "id int64, name string, price decimal128(18, 2), day date32[day]\n1|Zoë|1.50|2024-03-04\n2|a \"b\"|1234.25|NULL";

#[test]
fn untidy_files_load_like_the_clean_one() {
    let lake = Lake::new();
    let utf16 = |order: fn(u16) -> [u8; 2]| format!("\u{feff}{CLEAN}").encode_utf16().flat_map(order).collect();
    let texts = [
        CLEAN.into(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().into(),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', ";").replace('.', ",").replace("1234", "1.234"),
        CLEAN.replace(',', ";").replace('.', ",").replace("1234", "1\u{a0}234"),
        CLEAN.replace("1234", "1'234"),
        CLEAN.replace("1234.25", "\"1,234.25\""),
        CLEAN.replace("id,name", " id , name"),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace('\n', "\n\n,,,\n"),
        format!("Orders of March\n{CLEAN}"),
        format!(",Orders of March,,\n{CLEAN}"),
        format!("Orders, March 2024\n\n{CLEAN}"),
        format!("Orders,,,\nPrinted,2024-04-01,,\n,,,\n{CLEAN}"),
        "\"id\",\"name\",\"price\",\"day\"\n\"1\",\"Zoë\",\"1.50\",\"2024-03-04\"\n\"2\",\"a \"\"b\"\"\",\"1234.25\",\"\"\n".into(),
        CLEAN.replace(',', ", ").replace(" Zoë", "\"Zoë\"").replace(" \"a", "\"a"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        format!("\"sep=;\"\n{}", CLEAN.replace(',', ";")),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]) {
        lake.load(&bytes, "").expect(0);
        assert_eq!(lake.loaded(), LOADED, "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn what_is_passed_over_is_reported() {
    let (lake, text) = (Lake::new(), "Orders\n\nid,n\n1,2\n\n,\n3,4\n");
    assert_mentions(&warnings(&lake.load(text, "")), &["title", "Orders", "2 empty row", "line 5"]);
    assert_eq!(lake.load(text, "empty_rows: keep").written(), 4);
    assert_mentions(&warnings(&lake.load("1, a\n2, b\n", "")), &["csv.header", "a space follows"]);
}

#[test]
fn a_stray_value_or_a_total_is_reported() {
    let lake = Lake::new();
    let found = warnings(&lake.load("id,zip,price\n1,00123,1.5\n2,90210,n/a\n3,10001,2\nTotal,,3.5\n", ""));
    assert_mentions(&found, &["`price` holds mostly", "line 3", "`id` holds mostly", "line 5 looks like a total"]);
    assert!(!found.contains("`zip`"), "{found}");
    assert_eq!(warnings(&lake.load(CLEAN, "")), "[]");
}

#[test]
fn an_empty_string_is_null_only_where_the_file_has_no_other_way() {
    let lake = Lake::new();
    lake.load("\"n\",\"s\"\n\"1\",\"x\"\n\"\",\"\"\n", "").expect(0);
    assert_eq!(lake.loaded(), "n int64, s string\n1|x\nNULL|");
    lake.load("\"n\",\"s\"\n\"1\",\"x\"\n\"\",\n", "").expect(0);
    assert_eq!(lake.loaded(), "n string, s string\n1|x\n|NULL");
}

#[test]
fn inference_changes_no_value() {
    let lake = Lake::new();
    let text = "zip,id,phone,local,word,ip,flag,at,zoned,ratio\n\
        00123,12345678901234567890,+4930,03/04/2024,null,192.168.100.200,true,2024-03-10 02:30:00.000001,2024-01-01T00:00:00Z,NaN\n\
        4,1,1,04/03/2024,\\N,10.100.100.100,FALSE,2024-03-11,2024-01-01 01:00:00+01,0.1\n\
        ,,,,\"\",,,,,\n";
    assert_mentions(&warnings(&lake.load(text, "")), &["`local`", "csv.date_format"]);
    assert_eq!(
        lake.loaded(),
        "zip string, id string, phone string, local string, word string, ip string, flag bool, at timestamp[us], \
         zoned timestamp[us, tz=UTC], ratio double\n\
         00123|12345678901234567890|+4930|03/04/2024|null|192.168.100.200|True|2024-03-10 02:30:00.000001|2024-01-01 00:00:00+00:00|nan\n\
         4|1|1|04/03/2024|\\N|10.100.100.100|False|2024-03-11 00:00:00|2024-01-01 00:00:00+00:00|0.1\n\
         NULL|NULL|NULL|NULL||NULL|NULL|NULL|NULL|NULL"
    );
}

#[test]
fn dates_with_the_names_of_months_ask_for_their_format() {
    let lake = Lake::new();
    let text = "a,b\n04-Mar-2024,\"March 4, 2024\"\n5-MAR-2024,\"May 5, 2024\"\n";
    assert_mentions(&warnings(&lake.load(text, "")), &["`a` holds dates", "`b` holds dates", "csv.date_format"]);
    lake.load(text, "date_format: '%d-%b-%Y'").expect(0);
    assert_eq!(lake.loaded(), "a date32[day], b string\n2024-03-04|March 4, 2024\n2024-03-05|May 5, 2024");
}

#[test]
fn a_date_format_that_would_drop_the_zone_is_refused() {
    let lake = Lake::new();
    let outcome = lake.load("at\n03/04/2024 10:00 EST\n", "date_format: '%d/%m/%Y %H:%M %Z'");
    assert_mentions(&outcome.expect(2).stderr, &["csv.date_format", "drop the zone"]);
}

#[test]
fn groups_alone_make_no_number() {
    let lake = Lake::new();
    lake.load("phone,price\n601 234 567,1 234.5\n", "").expect(0);
    assert_eq!(lake.loaded(), "phone string, price decimal128(18, 1)\n601 234 567|1234.5");
}

#[test]
fn the_last_row_counts_as_much_as_the_first() {
    let lake = Lake::new();
    lake.load(format!("a,b\n{}x,0.125\n", "1,1\n".repeat(300_000)), "").expect(0);
    assert_eq!(lake.python("print(*pq.read_schema('out/t.parquet').types)"), "string decimal128(18, 3)");
}

#[test]
fn every_setting_is_heeded() {
    let lake = Lake::new();
    let settings = "delimiter: ':', quote: \"'\", header: false, skip_rows: 2, encoding: windows-1252, null_text: NA, \
                    decimal: ',', date_format: '%d/%m/%Y'";
    lake.load(b"one\ntwo\n'Zo\xeb: ''x''':1.234:03/04/2024\n'NA':NA:NA\n", settings).expect(0);
    let expected = "column_1 string, column_2 int64, column_3 date32[day]\nZoë: 'x'|1234|2024-04-03\nNA|NULL|NULL";
    assert_eq!(lake.loaded(), expected);
}

#[test]
fn faults_and_ambiguities_name_their_line_and_setting() {
    let lake = Lake::new();
    let cases: [(&[u8], &[&str]); 12] = [
        (b"a,b\n\"x\ny\",2\n3\n", &["line 4", "1 field"]),
        (b"a,b\n1,2,3\n4,5,6\n", &["line 2", "3 field"]),
        (b"a,b,c\n1,2\nx,y,z\n4,5,6\n", &["line 2", "2 field"]),
        (b"a,b\n1,2\n3,\"open\n4,5\n", &["line 3", "never closed"]),
        (b"a,b\n1,\"x\"y\n", &["line 2", "csv.quote"]),
        (b"a,b\n1,Zo\xeb\n", &["line 2", "csv.encoding"]),
        (b"a\0,\0b\0\n\0", &["line 1", "csv.encoding"]),
        (b"a;b\nx;1,234\n", &["line 2", "1,234", "csv.decimal"]),
        (b"a;b\n1,5;1.234\n", &["line 2", "1.234", "csv.decimal"]),
        (b"a;b,c\n1;2,3\n", &["csv.delimiter"]),
        (b"a,a\n1,2\n", &["two columns named `a`"]),
        (b"", &["empty"]),
    ];
    for (text, words) in cases {
        lake.load(text, "").failed(words);
        assert_eq!(lake.list("out"), ["_engine"]);
    }
}

#[test]
fn an_existing_target_gives_the_types() {
    let lake = Lake::new();
    lake.load(CLEAN, "").expect(0);
    let append = |text: &str, settings: &str| {
        lake.write("in/t.csv", text)
            .copy(&format!("path: t.csv, csv: {{ {settings} }}"), "path: t.parquet, mode: append")
    };
    append("id,day\n3,03/04/2024\n", "").failed(&["03/04/2024", "line 2", "csv.date_format"]);
    append("id,price\n3,\"2,5\"\n", "").failed(&["2,5", "csv.decimal"]);
    append("id,price\n3,2.125\n", "").failed(&["2.125", "`price`", "id = "]);
    append("DAY;Price;ID;name\n03/04/2024;2,5;3;007\n", "date_format: '%m/%d/%Y'").expect(0);
    assert_eq!(lake.loaded(), format!("{LOADED}\n3|007|2.50|2024-03-04"));
}

#[test]
fn splits_fall_between_rows_even_among_quoted_newlines() {
    let lake = Lake::new();
    let rows: String = (0..30_000).map(|id| format!("{id},\"\n{id},\"\"x\n\n\",5\" disk\n")).collect();
    lake.write("in/t.csv", format!("id,note,size\n{rows}"));
    let job = lake.0.job_with("parallelism: 5", "path: t.csv", "path: t, format: parquet, mode: replace");
    assert_eq!(job.apply().succeeded()["splits"], 5);
    let check = "t = pq.read_table('out/t').sort_by('id').to_pylist()
print(t == [dict(id=i, note=f'\\n{i},\"x\\n\\n', size='5\" disk') for i in range(30000)])";
    assert_eq!(lake.python(check), "True");

    lake.write("in/t.csv", format!("id,note,size\n{rows}x,y,z\n"));
    let job = lake.0.job_with("parallelism: 5", "path: t.csv", "path: t, format: parquet, mode: append");
    job.apply().failed(&["line 120002"]);
    lake.copy("path: t.csv, split_by: id", "path: u.csv").failed(&["split_by"]);
}

#[test]
fn a_truncated_archive_is_an_error() {
    let lake = Lake::new();
    for (codec, name) in [("gzip", "t.csv.gz"), ("zstd", "t.csv.zst")] {
        lake.python(&format!(
            "with pa.CompressedOutputStream('in/{name}', '{codec}') as f: f.write(b'a\\n' + b''.join(b'%d\\n' % i for i in range(50000)))"
        ));
        assert_eq!(lake.copy(&format!("path: {name}"), "path: t.csv").written(), 50_000);
        lake.python(&format!("os.truncate('in/{name}', os.path.getsize('in/{name}') - 3)"));
        lake.copy(&format!("path: {name}"), "path: t.csv").failed(&[name, "line", "truncated"]);
        assert_eq!(lake.read("out/t.csv").lines().count(), 50_001);
    }
}

#[test]
fn a_title_that_may_be_the_only_column_is_reported() {
    let (lake, text) = (Lake::new(), "Report\nname;city\nann;rome\nbob;oslo\n");
    assert_mentions(&warnings(&lake.load(text, "")), &["one column", "';'", "skip_rows"]);
}
