from ._folders import UnpairedFilesWarning as UnpairedFilesWarning
from ._folders import list_images as list_images
from ._folders import load_folder as load_folder
from ._folders import sample_name as sample_name
from ._models import load_model as load_model
from ._models import save_model as save_model
from ._read import read_image as read_image
from ._read import read_labels as read_labels
