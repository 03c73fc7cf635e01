//! A model on a folder of tables never sees the future.

use std::fs;

use burn::prelude::*;
use burn_gnn::{
    data::{Database, DatabaseReader, LabelRows, Schema},
    prelude::*,
    tables::{TableModel, TableModelConfig},
};
use burn_gnn_tests::devices;
use serde_json::json;

const CUSTOMERS: usize = 6;
const LAST_DAY: usize = 40;
/// The times of the labels. The last two are for validation and testing.
const DAYS: [usize; 5] = [0, 10, 20, 28, 34];

/// A shop in which everything from `changed_from` on differs, and has further rows, which come first in their files.
fn shop(changed_from: usize) -> (Database, LabelRows) {
    let (mut orders, mut lines, mut products) = (String::new(), String::new(), String::new());
    for day in (0..LAST_DAY).rev() {
        let change = usize::from(day >= changed_from);
        products += &format!("p{day},{day},{}\n", day * day + 900 * change);
        for number in 0..2 + 3 * change {
            let (order, customer) = (format!("{day}-{number}"), (day + number * (1 + change)) % CUSTOMERS);
            orders += &format!("{order},{customer},{day},{},s{}\n", day * 7 % 11 + 500 * change, day % 3 + 3 * change);
            // More lines than the fan-out, with one time and no key, so that sampling has to break ties.
            lines.extend((0..4).map(|line| format!("{order},p{},{}\n", day * line / 4, line + 9 * change)));
        }
    }
    let customers = (0..CUSTOMERS).map(|customer| format!("{customer},{}\n", customer % 4));
    let labels = DAYS.iter().zip(["train", "train", "train", "valid", "test"]).flat_map(|(day, split)| {
        (0..CUSTOMERS).map(move |customer| format!("{customer},{day},{},{split}\n", (customer + day / 10) % 2))
    });
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("customers", format!("id,age\n{}", String::from_iter(customers))),
        ("orders", format!("id,customer,day,amount,shop\n{orders}")),
        ("lines", format!("order,product,count\n{lines}")),
        ("products", format!("id,launched,price\n{products}")),
        ("labels", format!("customer,time,label,split\n{}", String::from_iter(labels))),
    ] {
        fs::write(folder.path().join(name).with_extension("csv"), text).unwrap();
    }
    let schema: Schema = serde_json::from_value(json!({"tables": {
        "customers": {"key": "id", "numbers": ["age"]},
        "orders": {"key": "id", "foreign_keys": {"customer": "customers"}, "time": "day", "numbers": ["amount"],
                   "categories": ["shop"], "dates": ["day"]},
        "lines": {"foreign_keys": {"order": "orders", "product": "products"}, "time_from": "order", "numbers": ["count"]},
        "products": {"key": "id", "time": "launched", "heavy_tailed": ["price"]},
    }}))
    .unwrap();
    let labels = folder.path().join("labels.csv");
    let database = DatabaseReader::new(folder.path()).without_file(&labels).read(&schema).unwrap();
    let rows = database.read_labels(labels).unwrap();
    (database, rows)
}

/// Four layers reach from a customer through a product to other customers' lines. There is no dropout, so that training
/// repeats while other tests draw random numbers.
fn config() -> TableModelConfig {
    TableModelConfig::new(1).with_d_hidden(8).with_layers(4).with_dropout(0.0)
}

fn task((database, rows): &(Database, LabelRows), device: &Device) -> NodeTask {
    let task = NodeTask::new(rows.dataset().unwrap(), device).with_neighbors(database.neighbors([3, 2, 2, 2]));
    task.with_epochs(1).with_batch_size(9).with_progress(false)
}

fn predictions(predictor: &Predictor<TableModel>, rows: &LabelRows) -> Vec<f32> {
    predictor.on(rows.graph()).unwrap().all_nodes().unwrap().outputs().to_floats().to_vec()
}

#[test]
fn no_row_from_a_seeds_time_or_later_changes_its_prediction() {
    for device in &devices() {
        let original = shop(LAST_DAY);
        let task = task(&original, device);
        let model = task
            .fit(config().init(task.dataset().graph(), device), FusedAdamConfig::new().init(), 0.01)
            .unwrap();
        let folder = tempfile::tempdir().unwrap();
        task.predictor(&model).unwrap().save(folder.path().join("model.bpk")).unwrap();
        let file = ModelFile::read(folder.path().join("model.bpk")).unwrap();
        let predictor = file
            .load(config().init(&file.preprocessing().unwrap().outline().unwrap(), device), device)
            .unwrap();

        let before = predictions(&predictor, &original.1);
        for (position, &day) in DAYS.iter().enumerate().take(4) {
            let (after, unchanged) = (predictions(&predictor, &shop(day).1), CUSTOMERS * (position + 1));
            assert_eq!(before[..unchanged], after[..unchanged], "from day {day}");
            assert_ne!(before[unchanged..], after[unchanged..], "from day {day}");
        }
    }
}

#[test]
fn no_row_after_the_last_training_label_changes_the_model() {
    let (device, original) = (&Device::flex().autodiff(), shop(LAST_DAY));
    let initial = config().init(original.1.dataset().unwrap().graph(), device);
    let trained_on = |shop: &(Database, LabelRows)| {
        let task = task(shop, device);
        let model = task.fit(initial.clone(), FusedAdamConfig::new().init(), 0.01).unwrap();
        predictions(&task.predictor(&model).unwrap(), &original.1)
    };
    assert_eq!(trained_on(&original), trained_on(&shop(DAYS[2] + 1)));
}
