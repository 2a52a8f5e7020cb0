use ort::{session::Session, value::Tensor};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("{}", ort::info());
    let environment = ort::init().build()?;
    let mut session = Session::builder(&environment)?.commit_from_file("scaled.onnx")?;
    let name = session.inputs()[0].name().to_owned();
    let outputs = session.run(ort::inputs![Tensor::from_array(([3], vec![1.0f32, 2.0, 3.0]))?])?;
    println!("{name}: {:?}", outputs["y"].try_extract_tensor::<f32>()?.1);
    Ok(())
}
