//! Folders of tables, their schemas and their labels.

use burn_gnn_data::{
    DataError, Database, DatabaseReader, LabelFile, LabelKind, LabelRows, NodeSampler, Role, Sampler, Schema, Split,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{floats, folder, message};

const DAY: f64 = 86_400.0;
const CUSTOMERS: &str = "customer_id,country,referrer_customer_id\n7,NO,\n8,NA,7.0\n9,SE,7.0\n";
const ORDERS: &str = "order_id,customer_id,date,amount\n\
    1,7,1970-01-02,10\n2,8,1970-01-03,30\n3,\\N,1970-01-04,20\n4,7,1970-01-11,1000\n";
const LINES: &str = "order_id,count\n1,2\n1,2\n4,5\n";

fn shop(changed: &[(&str, &str)]) -> TempDir {
    folder(&[&[("customers.csv", CUSTOMERS), ("orders.csv", ORDERS), ("lines.csv", LINES)], changed].concat())
}

fn stated() -> Value {
    json!({"tables": {
        "customers": {"key": "customer_id", "foreign_keys": {"referrer_customer_id": "customers"}, "categories": ["country"]},
        "lines": {"foreign_keys": {"order_id": "orders"}, "time_from": "order_id", "numbers": ["count"]},
        "orders": {"key": "order_id", "foreign_keys": {"customer_id": "customers"}, "time": "date", "numbers": ["amount"]},
    }})
}

/// The stated schema with some settings of one table replaced.
fn with(table: &str, settings: Value) -> Value {
    let mut schema = stated();
    schema["tables"][table]
        .as_object_mut()
        .unwrap()
        .extend(settings.as_object().unwrap().clone());
    schema
}

fn read(files: &TempDir, schema: Value) -> Result<Database, DataError> {
    DatabaseReader::new(files.path()).read(&serde_json::from_value::<Schema>(schema).unwrap())
}

fn labels(database: &Database, text: &str, state: impl Fn(LabelFile) -> LabelFile) -> Result<LabelRows, DataError> {
    database.read_labels(state(LabelFile::new(folder(&[("labels.csv", text)]).path().join("labels.csv"))))
}

fn edges(database: &Database, relation: &str) -> Vec<(u32, u32)> {
    database.graph().edge_sets()[database.graph().relation(relation).unwrap()]
        .topology()
        .edges()
        .collect()
}

fn days(database: &Database, table: &str) -> Vec<f64> {
    let nodes = &database.graph().node_sets()[database.graph().node_type(table).unwrap()];
    nodes
        .fields()
        .require(Role::Times)
        .unwrap()
        .as_numbers()
        .unwrap()
        .iter()
        .map(|time| time / DAY)
        .collect()
}

fn warnings(database: &Database) -> Vec<&str> {
    database
        .notes()
        .iter()
        .filter(|note| note.is_warning)
        .map(|note| note.text.as_str())
        .collect()
}

/// The ages in days of the orders that a label row sees.
fn ages_of_orders(database: &Database, rows: &LabelRows, row: u32) -> Vec<f64> {
    let sampler = NodeSampler::of_type(rows.graph(), LabelRows::NODE_TYPE).unwrap();
    let sample = sampler.with_neighbors(&database.neighbors([9])).unwrap().sample(&[row], 0).unwrap();
    sample
        .node_ages(rows.graph().node_type("orders").unwrap())
        .unwrap()
        .iter()
        .map(|age| age / DAY)
        .collect()
}

#[test]
fn foreign_keys_become_edges_and_pass_times_on() {
    let database = read(&shop(&[]), stated()).unwrap();
    assert_eq!(edges(&database, "customer_id"), [(0, 0), (1, 1), (3, 0)]);
    assert_eq!(edges(&database, "rev_customer_id"), [(0, 0), (1, 1), (0, 3)]);
    // pandas writes a column of keys with gaps as floats.
    assert_eq!(edges(&database, "referrer_customer_id"), [(1, 0), (2, 0)]);
    assert_eq!(days(&database, "lines"), [1.0, 1.0, 10.0]);
    assert_eq!(warnings(&database), [""; 0]);

    let earlier = read(&shop(&[]), with("lines", json!({"time_offset": -DAY}))).unwrap();
    assert_eq!(days(&earlier, "lines"), [0.0, 0.0, 9.0]);
}

#[test]
fn one_table_that_points_to_itself_has_both_directions() {
    let schema = json!({"tables": {"customers": stated()["tables"]["customers"]}});
    let database = read(&folder(&[("Customers.csv", CUSTOMERS)]), schema).unwrap();
    assert_eq!(edges(&database, "rev_referrer_customer_id"), [(0, 1), (0, 2)]);
    let rows = labels(&database, "customer_id,spent\n7,1.5\n8,2\n9,4\n", |file| file).unwrap();
    assert_eq!(rows.dataset().unwrap().labels().as_floats(), [1.5, 2.0, 4.0]);
}

#[test]
fn the_detected_schema_has_the_keys_times_and_kinds() {
    let detect = |files: &TempDir| {
        let reader = DatabaseReader::new(files.path()).without_file(files.path().join("labels.csv"));
        serde_json::to_value(reader.detect_schema().unwrap()).unwrap()
    };
    assert_eq!(detect(&shop(&[("labels.csv", "customer_id,time,label\n7,1970-01-05,1\n")])), stated());

    let rows =
        (0..30).map(|row| format!("{row},7,1970-02-{:02},1:2{row}.5,{},{},x{row}\n", 1 + row % 9, 1 << row, row % 3));
    let visits = format!(
        "id,customerId,day,lap,amount,statusId,note,left\n{}30,8,1970-02-01,,1,1,,1970-03-01\n",
        String::from_iter(rows)
    );
    let expected = json!({
        "key": "id", "foreign_keys": {"customerId": "customers"}, "time": "day", "short_rows": true,
        "heavy_tailed": ["amount"], "categories": ["statusId"], "ignore": ["lap", "note", "left"],
    });
    assert_eq!(detect(&shop(&[("visits.csv", &visits)]))["tables"]["visits"], expected);

    // The table must not lose its times because their form cannot be read.
    let files = shop(&[("orders.csv", &ORDERS.replace("1970-01-", "1/1/19"))]);
    assert!(read(&files, detect(&files)).unwrap_err().to_string().contains("expected a time such as"));
}

#[test]
fn what_is_left_out_is_reported() {
    let files = shop(&[("lines.csv", "order_id,count,gift\n1,2,no\n5,2,no\n4,5,no\n"), ("other.csv", "a\n1\n")]);
    let database = read(&files, stated()).unwrap();
    let expected = [
        "column \"gift\" is not used, since the schema does not name it",
        "not used: \"other.csv\"",
        "in column \"order_id\", 1 foreign keys, such as \"5\", are not keys of \"orders\", and give no edge",
        "1 rows have no time, so the model never sees them",
    ];
    assert_eq!(warnings(&database), expected);
}

#[test]
fn a_row_without_a_time_is_never_seen() {
    let database = read(&shop(&[("orders.csv", &ORDERS.replace("1970-01-02", ""))]), stated()).unwrap();
    assert_eq!(ages_of_orders(&database, &database.rows_at("customers", Some("1970-01-21")).unwrap(), 0), [10.0]);
    assert_eq!(ages_of_orders(&database, &database.rows_at("customers", None).unwrap(), 1).len(), 1);
}

#[test]
fn a_schema_or_a_table_that_is_wrong_is_refused() {
    let orders = |from, to| ORDERS.replace(from, to);
    for (changed, schema, expected) in [
        (ORDERS.into(), with("lines", json!({"time_from": null})), "so a model could see the future"),
        (ORDERS.into(), with("lines", json!({"time_from": "count"})), "must be one of the foreign keys"),
        (ORDERS.into(), with("customers", json!({"time_from": "referrer_customer_id"})), "leads to no table that has"),
        (ORDERS.into(), with("orders", json!({"key": null})), "which has no `key`"),
        (ORDERS.into(), with("orders", json!({"numbers": ["amonut"]})), "there is no column \"amonut\""),
        (ORDERS.into(), with("orders", json!({"ignore": ["amount"]})), "more than one kind"),
        (ORDERS.into(), with("orders", json!({"foreign_keys": {"amount": "customers"}})), "that is most of them"),
        (ORDERS.into(), with("customers", json!({"categories": [], "numbers": ["country"]})), "must hold numbers"),
        (orders("\n2,", "\n1,"), stated(), "orders.csv, line 3: the key \"order_id\" has the value \"1\" twice"),
        (orders("\n2,", "\n,"), stated(), "orders.csv, line 3: the key \"order_id\" is empty"),
        (orders("\n2,", "\n1.2E+15,"), stated(), "was rounded"),
        (orders(",30\n", ",many\n"), stated(), "say so with `categories` in the schema"),
        (orders(",30\n", "\n"), stated(), "set `short_rows = true` in the schema"),
    ] {
        let files = shop(&[("orders.csv", &changed)]);
        let error = message(read(&files, schema).unwrap_err(), files.path());
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn each_label_of_an_entity_sees_its_own_past() {
    let text = "customer_id,time,label\n7,1970-01-02,0\n7,1970-01-11,1\n7,1970-01-13,0\n";
    let mut schema = stated();
    for (includes_own_time, expected) in
        [(false, [&[][..], &[9.0], &[11.0, 2.0]]), (true, [&[0.0][..], &[9.0, 0.0], &[11.0, 2.0]])]
    {
        schema["includes_own_time"] = includes_own_time.into();
        let database = read(&shop(&[]), schema.clone()).unwrap();
        let rows = labels(&database, text, |file| file).unwrap();
        assert_eq!([0, 1, 2].map(|row| ages_of_orders(&database, &rows, row)), expected);
    }
}

#[test]
fn encodings_are_fitted_on_the_time_of_training() {
    let database = read(&shop(&[]), stated()).unwrap();
    let with_split = "Split,label,date,customer\ntrain,0,1970-01-05,7\nval,1,1970-01-12,8\ntest,1,1970-01-13,7\n";
    let without = "customer_id,time,label\n7,1970-01-05,0\n8,1970-01-12,1\n7,1970-01-13,1\n9,1970-01-14,\n";
    for text in [with_split, without] {
        let dataset = labels(&database, text, |file| file).unwrap().dataset().unwrap();
        assert_eq!(Split::ALL.map(|split| dataset.split(split).to_vec()), [[0], [1], [2]]);
        // The first three amounts have a mean of 20.
        let amounts = floats(dataset.graph().node_sets()[2].fields(), Role::Features);
        assert!(amounts[2].abs() < 1e-6 && (amounts[1] - 1.5f32.sqrt()).abs() < 1e-6, "{amounts:?}");
    }
}

#[test]
fn the_kind_of_labels_follows_from_their_values() {
    let database = read(&shop(&[]), stated()).unwrap();
    let kind = |values: &[&str], state: fn(LabelFile) -> LabelFile| {
        let rows = values.iter().map(|value| format!("7,1970-01-05,{value},train\n"));
        let rows = labels(&database, &format!("customer_id,time,won,split\n{}", String::from_iter(rows)), state);
        let labels = rows.unwrap().dataset().unwrap().labels().clone();
        (labels.kind(), labels.as_floats().to_vec())
    };
    assert_eq!(kind(&["1", "0"], |file| file), (LabelKind::Binary, vec![1.0, 0.0]));
    assert_eq!(kind(&["False", "True"], |file| file), (LabelKind::Binary, vec![0.0, 1.0]));
    assert_eq!(kind(&["b", "a", "c"], |file| file), (LabelKind::Classes, vec![1.0, 0.0, 2.0]));
    assert_eq!(kind(&["b", "a", "c"], |file| file.with_positive_class("b")), (LabelKind::Binary, vec![1.0, 0.0, 0.0]));
    assert_eq!(kind(&["2", "5"], |file| file), (LabelKind::Classes, vec![0.0, 1.0]));
    assert_eq!(kind(&["2", "5"], |file| file.with_kind(LabelKind::Values)), (LabelKind::Values, vec![2.0, 5.0]));
    assert_eq!(kind(&["2", "5.5"], |file| file), (LabelKind::Values, vec![2.0, 5.5]));
}

#[test]
fn labels_that_are_wrong_or_ambiguous_are_refused() {
    let files = shop(&[]);
    let database = read(&files, stated()).unwrap();
    for (text, expected) in [
        ("customer_id,time,label\n7,1970-01-05,1\n6,1970-01-05,1\n", "line 3: the table \"customers\" has no row with"),
        ("customer_id,label\n7,1\n", "each row needs the time"),
        ("customer_id,time,label\n7,,1\n", "line 2"),
        ("who,time,label\n7,1970-01-05,1\n", "state which column holds the entities"),
        ("customer_id,order_id,time,label\n7,1,1970-01-05,1\n", "state which column holds the entities"),
        ("customer_id,time,a,b\n7,1970-01-05,1,0\n", "could hold the labels"),
        ("customer_id,time,label,split\n7,1970-01-05,1,later\n", "line 2: expected train, valid or test"),
        ("customer_id,time,label\n7,1970,1\n", "in the same unit"),
        ("order_id,time,label\n1,1970-01-02,1\n", "set `includes_own_time = true`"),
    ] {
        let error = labels(&database, text, |file| file).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    let named = labels(&database, "who,time,label\n8,1970-01-05,1\n", |file| file.with_id("who").of_table("customers"));
    assert_eq!(named.unwrap().entities(), [1]);
    let error = database.read_labels(files.path().join("orders.csv")).unwrap_err().to_string();
    assert!(error.contains("also a table of the schema"), "{error}");
}

#[test]
fn times_in_different_units_are_refused() {
    let schema = with("lines", json!({"time_from": null, "time": "count"}));
    for (time, is_read) in [("1700000000", true), ("45000", false), ("20240131", false), ("1700000000000", false)] {
        let result = read(&shop(&[("lines.csv", &format!("order_id,count\n1,{time}\n"))]), schema.clone());
        assert_eq!(
            result.err().map(|error| error.to_string().contains("in the same unit")),
            (!is_read).then_some(true)
        );
        assert_eq!(read(&shop(&[]), stated()).unwrap().rows_at("customers", Some(time)).is_ok(), is_read);
    }
}

#[cfg(feature = "parquet")]
#[test]
fn a_typed_table_has_its_dates_and_nulls_detected() {
    use arrow::array::{ArrayRef, Date32Array, Int64Array, RecordBatch};
    use std::sync::Arc;

    let files = folder(&[("customers.csv", CUSTOMERS)]);
    let customers: ArrayRef = Arc::new(Int64Array::from(vec![Some(9), None, Some(7)]));
    let batch =
        RecordBatch::try_from_iter([("customer_id", customers), ("came", Arc::new(Date32Array::from(vec![5, 6, 8])))])
            .unwrap();
    let file = std::fs::File::create(files.path().join("visits.parquet")).unwrap();
    let mut writer = parquet::arrow::ArrowWriter::try_new(file, batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();

    let reader = DatabaseReader::new(files.path());
    let database = reader.read(&reader.detect_schema().unwrap()).unwrap();
    assert_eq!(
        (edges(&database, "customer_id"), days(&database, "visits")),
        (vec![(0, 2), (2, 0)], vec![5.0, 6.0, 8.0])
    );
}
