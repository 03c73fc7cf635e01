use std::{
    cell::{Cell, OnceCell},
    fmt::Debug,
};

use burn::{prelude::*, tensor::DType};
use burn_gnn::prelude::*;
use burn_gnn_check::{
    reference::{Matrix, Reduction, differentiate},
    strategies::GraphCase,
};
use burn_gnn_kernels::{SimdLevel, with_simd_level};
use burn_gnn_tests::{Layout, gpu, matrix_of, tensor_of};
use proptest::{
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed, TestRunner},
};

const CPU_CASES: u32 = 96;
/// Most cases compile a new shader.
const GPU_CASES: u32 = 16;

#[derive(Clone, Copy)]
pub struct Target {
    pub is_gpu: bool,
    /// In f16 and bf16, in place of f32 and f64.
    pub is_half: bool,
}

pub fn graph_of(case: &GraphCase, device: &Device) -> Graph {
    let (sources, targets) = (case.sources, case.targets);
    let nodes = match case.is_bipartite {
        true => Nodes::Bipartite { sources, targets },
        false if sources == targets => Nodes::Square(sources),
        false => Nodes::Block { sources, targets },
    };
    Graph::from_edges(nodes, case.edges.iter().copied(), device).unwrap()
}

pub fn reductions() -> impl Strategy<Value = (Reduce, Reduction)> {
    select(vec![
        (Reduce::Sum, Reduction::Sum),
        (Reduce::Mean, Reduction::Mean),
        (Reduce::Max, Reduction::Max),
        (Reduce::Min, Reduction::Min),
    ])
}

/// Everything about a case that the operation under test does not choose.
#[derive(Debug, Clone)]
struct Variation {
    seed: u64,
    is_double: bool,
    /// Values on a coarse grid, which makes ties and exact zeros.
    is_coarse: bool,
    checkpoints: bool,
    layouts: Vec<Layout>,
    broadcasts_cotangent: bool,
}

fn variations() -> impl Strategy<Value = Variation> {
    use Layout::*;
    let layouts = prop::collection::vec(select(vec![Contiguous, Contiguous, Transposed, Sliced, Flipped]), 8);
    (any::<(u64, bool, bool, bool)>(), layouts, prop::bool::weighted(0.2)).prop_map(
        |((seed, is_double, is_coarse, checkpoints), layouts, broadcasts_cotangent)| Variation {
            seed,
            is_double,
            is_coarse,
            checkpoints,
            layouts,
            broadcasts_cotangent,
        },
    )
}

pub struct Trial {
    pub device: Device,
    variation: Variation,
    dtype: DType,
    state: Cell<u64>,
    /// The number of rounded terms that may cancel in one value.
    pub cancelling_terms: Cell<usize>,
}

/// Runs `test` on the CPU, or on the GPU if there is one.
pub fn for_all<T: Debug>(target: Target, strategy: impl Strategy<Value = T>, test: impl Fn(&Trial, T)) {
    let Some(device) = (if target.is_gpu { gpu() } else { Some(Device::flex()) }) else {
        return;
    };
    if target.is_half && !device.supports_dtype(DType::F16) {
        return burn_gnn_tests::skip("the tests in half precision", "the device has no f16");
    }
    let mut config = Config { failure_persistence: None, max_shrink_time: 5_000, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = if target.is_gpu { GPU_CASES } else { CPU_CASES } / if target.is_half { 3 } else { 1 };
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(0);
    }
    let result = TestRunner::new(config).run(&(strategy, variations()), |(case, variation)| {
        let [usual, other] = if target.is_half { [DType::F16, DType::BF16] } else { [DType::F32, DType::F64] };
        let dtype = if variation.is_double && device.supports_dtype(other) { other } else { usual };
        test(
            &Trial {
                device: device.clone(),
                state: Cell::new(variation.seed),
                cancelling_terms: 1.into(),
                variation,
                dtype,
            },
            case,
        );
        Ok(())
    });
    if let Err(failure) = result {
        panic!("{failure}");
    }
}

/// Runs `test` on only `count` cases, which are too large to repeat often.
pub fn for_few<T: Debug>(target: Target, count: usize, strategy: impl Strategy<Value = T>, test: impl Fn(&Trial, T)) {
    let passed = Cell::new(0);
    for_all(target, strategy, |trial, case| {
        if passed.get() < count {
            test(trial, case);
            passed.set(passed.get() + 1);
        }
    });
}

pub fn for_one(target: Target, test: impl Fn(&Trial)) {
    for_few(target, 1, Just(()), |trial, ()| test(trial));
}

/// Makes a test of each function, on the GPU if one is built in, and another of those after `in half:`. Those
/// after `with planes:` also run with plane operations forced on.
macro_rules! properties {
    ($($name:ident),* $(; in half: $($half:ident),*)? $(; with planes: $($planes:ident),*)?) => {
        #[cfg(not(feature = "gpu"))]
        properties!(@in cpu, false, false, $($name)*);
        #[cfg(feature = "gpu")]
        properties!(@in gpu, true, false, $($name)*);
        $(#[cfg(not(feature = "gpu"))] properties!(@in cpu_half, false, true, $($half)*); #[cfg(feature = "gpu")] properties!(@in gpu_half, true, true, $($half)*);)?
        $(#[cfg(feature = "gpu")] mod gpu_planes {
            $(#[test] fn $planes() {
                let forced = burn_gnn_kernels::Forced { planes: true, ..Default::default() };
                forced.during(|| super::$planes(super::Target { is_gpu: true, is_half: false }))
            })*
        })?
    };
    (@in $module:ident, $is_gpu:literal, $is_half:literal, $($name:ident)*) => {
        mod $module { $(#[test] fn $name() { super::$name(super::Target { is_gpu: $is_gpu, is_half: $is_half }) })* }
    };
}
pub(super) use properties;

impl Trial {
    /// The same trial in f32 on a GPU, for a formula that uses a function which it lacks in f64.
    pub fn single_on_gpu(&self) -> Self {
        let dtype = if self.device == Device::flex() { self.dtype } else { DType::F32 };
        Self {
            device: self.device.clone(),
            variation: self.variation.clone(),
            dtype,
            state: self.state.clone(),
            cancelling_terms: self.cancelling_terms.clone(),
        }
    }

    /// Values in `-2..2` that the trial's dtype holds exactly.
    pub fn random(&self, dims: [usize; 2]) -> Matrix<f64> {
        self.drawn(dims, self.variation.is_coarse)
    }

    /// The same without ties, for formulas whose rounding would decide them.
    pub fn smooth(&self, dims: [usize; 2]) -> Matrix<f64> {
        self.drawn(dims, false)
    }

    fn drawn(&self, dims: [usize; 2], is_coarse: bool) -> Matrix<f64> {
        let bits = match (is_coarse, self.dtype) {
            (true, _) => 3,
            (_, DType::F64) => 53,
            (_, DType::F16) => 11,
            (_, DType::BF16) => 8,
            _ => 24,
        };
        Matrix::from_fn(dims, |_, _| {
            self.state.set(
                self.state
                    .get()
                    .wrapping_mul(6_364_136_223_846_793_005)
                    .wrapping_add(1_442_695_040_888_963_407),
            );
            (self.state.get() >> (64 - bits)) as f64 * 2f64.powi(2 - bits) - 2.0
        })
    }

    /// Compares the output and the gradients, for each subset of tracked inputs and each SIMD level.
    pub fn check<const N: usize, const D: usize>(
        &self,
        inputs: [Matrix<f64>; N],
        actual: impl Fn([Tensor<2>; N]) -> Tensor<D>,
        formula: impl FnOnce(&[Matrix]) -> Matrix,
    ) {
        // What a formula derives from the drawn values may have more digits than half precision.
        let stored = |input: Matrix<f64>| matrix_of(tensor_of(&input, Layout::Contiguous, &Device::flex(), self.dtype));
        let inputs = if self.dtype.size() == 2 { inputs.map(stored) } else { inputs };
        let expected = self.expected(&inputs, formula);
        let all: usize = (1 << N) - 1;
        // Of many inputs: none, each alone, all, and one other subset.
        let other = (self.variation.seed >> 16) as usize & all;
        for tracked in
            (0..=all).filter(|&tracked| N <= 4 || tracked.count_ones() <= 1 || [all, other].contains(&tracked))
        {
            self.check_once(&inputs, tracked, &actual, |_| &expected);
        }
        if self.device == Device::flex() {
            for level in SimdLevel::available().into_iter().rev().skip(1) {
                with_simd_level(level, || self.check_once(&inputs, all, &actual, |_| &expected));
            }
        }
    }

    /// Compares one run with every input tracked. The formula is shown the output, for its dropout.
    pub fn check_one_draw<const N: usize, const D: usize>(
        &self,
        inputs: [Matrix<f64>; N],
        actual: impl Fn([Tensor<2>; N]) -> Tensor<D>,
        formula: impl FnOnce(&Matrix<f64>, &[Matrix]) -> Matrix,
    ) {
        let expected = OnceCell::new();
        self.check_once(&inputs, (1 << N) - 1, actual, |output| {
            expected.get_or_init(|| self.expected(&inputs, |v| formula(&matrix_of(output.clone()), v)))
        });
    }

    fn expected(&self, inputs: &[Matrix<f64>], formula: impl FnOnce(&[Matrix]) -> Matrix) -> Expected {
        let mut cotangent = None;
        let (output, gradients) = differentiate(inputs, formula, |dims| {
            let drawn = self.smooth(dims);
            let first = |_| drawn.values()[0];
            cotangent
                .insert(if self.variation.broadcasts_cotangent { drawn.map(first) } else { drawn })
                .clone()
        });
        Expected { output, gradients, cotangent: cotangent.unwrap() }
    }

    fn check_once<'a, const N: usize, const D: usize>(
        &self,
        inputs: &[Matrix<f64>; N],
        tracked: usize,
        actual: impl Fn([Tensor<2>; N]) -> Tensor<D>,
        expected: impl FnOnce(&Tensor<D>) -> &'a Expected,
    ) {
        let training = self.device.clone().autodiff();
        let training = if self.variation.checkpoints { training.gradient_checkpointing() } else { training };
        let strategy = training.gradient_checkpointing_strategy().unwrap();
        let is_tracked = |position: usize| tracked >> position & 1 == 1;
        let leaves: [_; N] = std::array::from_fn(|position| {
            let tensor = tensor_of(&inputs[position], self.variation.layouts[position], &self.device, self.dtype);
            let lifted = tensor.clone().autodiff().with_gradient_checkpointing_strategy(strategy);
            // Untracked inputs come both with and without an autodiff device.
            match (is_tracked(position), self.variation.seed >> position & 1) {
                (true, _) => lifted.require_grad(),
                (false, 0) => lifted,
                (false, _) => tensor,
            }
        });
        let output = actual(leaves.clone());
        let expected = expected(&output);
        assert_eq!(output.dtype(), self.dtype);
        self.compare("the output", tracked, output.clone(), &expected.output);
        if tracked == 0 {
            return assert!(!output.is_tracked());
        }
        let grads = ops::backward_from(output.clone(), self.cotangent(&expected.cotangent, output.dims()));
        for (position, (leaf, input)) in leaves.iter().zip(inputs).enumerate() {
            let gradient = leaf.grad(&grads);
            assert_eq!(gradient.is_some(), is_tracked(position), "the gradient of input {position}");
            if let Some(gradient) = gradient {
                self.compare(&format!("gradient {position}"), tracked, gradient, &expected.gradients[position]);
            }
            assert_eq!(&matrix_of(leaf.clone()), input, "input {position} was overwritten");
        }
    }

    fn cotangent<const D: usize>(&self, matrix: &Matrix<f64>, dims: [usize; D]) -> Tensor<D> {
        let options = (&self.device, self.dtype);
        match matrix.values().first() {
            None => Tensor::zeros(dims, options),
            Some(&first) if self.variation.broadcasts_cotangent => {
                Tensor::<D>::full([1; D], first, options).expand(dims)
            }
            Some(_) => tensor_of(matrix, self.variation.layouts[7], &self.device, self.dtype).reshape(dims),
        }
    }

    /// Rounding in a sum grows with its largest terms, so the bound follows the tensor's scale.
    fn compare<const D: usize>(&self, what: &str, tracked: usize, actual: Tensor<D>, expected: &Matrix<f64>) {
        let actual = matrix_of(actual);
        assert_eq!(actual.dims(), expected.dims(), "the shape of {what}");
        let scale = expected.values().iter().fold(1.0, |scale, value| value.abs().max(scale));
        let spread = (self.cancelling_terms.get() as f64).sqrt();
        let allowed = scale
            * match self.dtype {
                DType::F64 => 1e-12,
                // Four roundings of the largest value.
                DType::F16 => 2f64.powi(-9) * spread,
                DType::BF16 => 2f64.powi(-6) * spread,
                _ => 5e-5,
            };
        for (at, (actual, expected)) in actual.values().iter().zip(expected.values()).enumerate() {
            assert!(
                (actual - expected).abs() <= allowed,
                "{what} at {at} is {actual}, not {expected} (tracked: {tracked:#b})"
            );
        }
    }
}

struct Expected {
    output: Matrix<f64>,
    gradients: Vec<Matrix<f64>>,
    cotangent: Matrix<f64>,
}

/// A reshape that also works for empty tensors, where Burn reads a size of 0 as "unchanged".
pub fn shaped<const D: usize>(x: Tensor<2>, dims: [usize; D]) -> Tensor<D> {
    use burn::backend::{Dispatch, ops::FloatTensorOps};
    Tensor::from_dispatch(Dispatch::float_reshape(x.into_dispatch(), dims.into()))
}
