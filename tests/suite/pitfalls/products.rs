//! Products in true f32, and sizes that a GPU's 32 bits cannot count.

use std::panic::{AssertUnwindSafe, catch_unwind};

use burn::{
    module::Param,
    nn::{Linear, LinearConfig},
    prelude::*,
    tensor::Distribution,
};
use burn_gnn::prelude::*;
use burn_gnn_tests::{devices, gpu, values};

#[test]
fn a_rows_result_does_not_depend_on_its_place_in_the_batch() {
    for device in &devices() {
        // The last is so deep and narrow that a GPU splits its depth.
        for [d_input, d_output] in [[37, 7], [64, 48], [20, 130], [1433, 16]] {
            let map = LinearConfig::new(d_input, d_output).init(device);
            let row = Tensor::<2>::random([1, d_input], Distribution::Default, device);
            let alone = values(FeedForward::forward(&map, row.clone()));
            let many = values(FeedForward::forward(&map, row.repeat_dim(0, 523)));
            assert!(many.chunks(d_output).all(|row| row == alone), "{device:?}");
        }
    }
}

#[test]
fn products_keep_every_bit_of_f32() {
    for device in &devices() {
        // TF32 would round it to one.
        let fine = 1.0 + 2f64.powi(-20);
        let map = Linear { weight: Param::from_tensor(Tensor::eye(64, device)), bias: None };
        let x = Tensor::<2>::full([512, 64], fine, device).require_grad();
        let y = FeedForward::forward(&map, x.clone());
        let grads = ops::backward_from(y.clone(), x.clone());
        for found in [y, x.grad(&grads).unwrap()] {
            assert!(values(found).iter().all(|&value| value == fine));
        }
    }
}

#[test]
fn an_operand_past_32_bits_is_refused_on_a_gpu() {
    let Some(device) = gpu() else { return };
    // A broadcast takes no memory, and the output is small.
    let rows = 1 << 24;
    let x = Tensor::<2>::ones([1, 1], &device).expand([rows, 256]);
    let last = Index::new(rows, [rows - 1], &device).unwrap();
    let refusal = catch_unwind(AssertUnwindSafe(|| ops::gather(x, &last))).unwrap_err();
    let message = refusal.downcast::<String>().unwrap();
    assert!(message.contains("index at most 2147483647"), "{message}");
}
