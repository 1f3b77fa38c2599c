//! Work on triangle meshes.

use cosize::{kernel, ops};
use serde_json::json;

use super::Authored;
use crate::data::value;
use crate::reference::scattered;
use crate::work::extents;

#[kernel]
fn normals_grid(p: In<f32, (V, Fixed<3>)>, tri: In<Index<V>, (T, Fixed<3>)>, out: InOut<f32, (V, Fixed<3>)>) {
    for t in grid(T) {
        let mut a = [0.0; 3];
        let mut b = [0.0; 3];
        for c in 0..3 {
            a[c] = p[(tri[(t, 1)], c)] - p[(tri[(t, 0)], c)];
            b[c] = p[(tri[(t, 2)], c)] - p[(tri[(t, 0)], c)];
        }
        let f = [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
        for (k, c) in grid(3, 3) {
            out[(tri[(t, k)], c)].merge(sum, f[c]);
        }
    }
}

#[kernel]
fn normals_grid_unordered(
    p: In<f32, (V, Fixed<3>)>,
    tri: In<Index<V>, (T, Fixed<3>)>,
    out: InOut<f32, (V, Fixed<3>)>,
) {
    for t in grid(T) {
        let mut a = [0.0; 3];
        let mut b = [0.0; 3];
        for c in 0..3 {
            a[c] = p[(tri[(t, 1)], c)] - p[(tri[(t, 0)], c)];
            b[c] = p[(tri[(t, 2)], c)] - p[(tri[(t, 0)], c)];
        }
        let f = [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
        for (k, c) in grid(3, 3) {
            out[(tri[(t, k)], c)].merge_unordered(sum, f[c]);
        }
    }
}

/// A square sheet of this many cells each way, with two triangles in each. The peers build the same one.
#[derive(Clone, Copy)]
struct Sheet(usize);

impl Sheet {
    /// The vertex at a position of the list of triangles, which has three for each.
    fn vertex(self, at: usize) -> usize {
        let (cell, line) = (at / 6, self.0 + 1);
        cell / self.0 * line + cell % self.0 + [0, 1, line, 1, line + 1, line][at % 6]
    }

    /// Each vertex is up to a quarter of a cell from its place.
    fn coordinate(self, at: usize) -> f32 {
        let (vertex, line) = (at / 3, self.0 + 1);
        [vertex % line, vertex / line, 0][at % 3] as f32 + 0.25 * value::<f32>(0, at)
    }

    /// One component of the cross product of a triangle's edges.
    fn normal(self, triangle: usize, axis: usize) -> f64 {
        let point =
            |corner, axis| f64::from(self.coordinate(3 * self.vertex(3 * triangle + corner) + axis % 3));
        let edge = |corner, axis| point(corner, axis) - point(0, axis);
        edge(1, axis + 1) * edge(2, axis + 2) - edge(1, axis + 2) * edge(2, axis + 1)
    }
}

/// The order in which a vertex's triangles are added.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Any,
    /// The same in every run, by groups that are made once.
    SavedGroups,
}

/// The peers add in any order, whatever `order` is.
pub fn normals(cells: usize, order: Order) -> Authored {
    let (sheet, vertices, triangles) = (Sheet(cells), (cells + 1).pow(2), 2 * cells * cells);
    let how = if order == Order::Any { "unordered" } else { "with saved groups" };
    let title = format!("vertex normals of {} triangles, {how}", extents(&[triangles]));
    let work = json!({ "kind": "normals", "cells": cells });
    Authored::new(title, 12 * (triangles + 3 * vertices), work, move |stage| {
        let vertex = move |at| sheet.vertex(at) as i32;
        let mut out = stage.output("out", &[vertices, 3], move || {
            let corners: Vec<_> = (0..3 * triangles).map(vertex).collect();
            let term = move |corner, axis| sheet.normal(corner / 3, axis);
            scattered(&corners, [vertices, 3], order == Order::Any, term)
        })?;
        let points = stage.input(&[vertices, 3], |at| sheet.coordinate(at))?;
        let corners = stage.input(&[triangles, 3], vertex)?;
        Ok(match order {
            Order::Any => {
                Box::new(move |gpu| normals_grid_unordered::launch(gpu, &points, &corners, &mut out))
            }
            Order::SavedGroups => {
                let groups = ops::group_by(stage.gpu, &corners, vertices)?;
                Box::new(move |gpu| normals_grid::launch(gpu, &points, &groups, &mut out))
            }
        })
    })
}
